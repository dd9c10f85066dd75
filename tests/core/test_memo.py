import copy
import gc
import pickle
import tracemalloc
from array import array

from hypothesis import given
from hypothesis import strategies as st

from esc_models.core.memo import Memo
from esc_models.knowledge.words import base_forms


def new_to(memo, questions, answer=str.upper):
    """Asks, checks the answers, and gives the questions that had to be worked out."""
    asked = []
    answers = memo(questions, lambda new: asked.extend(new) or map(answer, new))
    assert answers == list(map(answer, questions))
    return asked


def test_only_new_questions_are_worked_out_and_each_once():
    memo = Memo()
    assert new_to(memo, ["a", "b", "a"]) == ["a", "b"]
    assert new_to(memo, ["c", "b", "a"]) == ["c"]


def test_the_answer_longest_unused_goes_first():
    memo = Memo(max_entries=2)
    for text in "abac":
        new_to(memo, [text])
    assert new_to(memo, ["a", "b", "c"]) == ["b"]


def test_large_answers_go_sooner():
    for answer in (lambda q: q * 4000, lambda q: (q * 2000,) * 2, lambda q: array("i", [0] * 1000)):
        memo = Memo(max_bytes=10_000)
        new_to(memo, ["a", "b", "c"], answer)
        assert new_to(memo, ["a", "b", "c"], answer) == ["a"]


@given(
    st.lists(
        st.lists(st.text("ab',\ud83d", max_size=2) | st.tuples(st.text("ab',"), st.text("a")))
    ),
    st.integers(0, 4),
    st.integers(0, 400),
)
def test_answers_are_right_however_little_is_kept(calls, entries, size):
    memo = Memo(entries, size)
    for questions in calls:
        new_to(memo, questions, ascii)


def test_a_copy_or_a_pickle_holds_nobodys_words():
    memo = Memo()
    new_to(memo, ["secret"])
    assert b"SECRET" not in pickle.dumps(memo)
    assert new_to(copy.deepcopy(memo), ["secret"]) == ["secret"]


def test_endless_words_do_not_stay_in_the_lemma_caches():
    base_forms("dictionaries")
    tracemalloc.start()
    try:
        for extra in range(20):
            base_forms("z" * (50_000 + extra))
        gc.collect()
        kept, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert kept < 200_000  # of a million
