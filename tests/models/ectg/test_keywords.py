import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models.models.ectg.graph.keywords import Word, content_words, select_keywords


def lemmas(text):
    return [word.lemma for word in content_words(text)]


def document(**weights):
    return [Word(lemma, weight, 0, 0) for lemma, weight in weights.items()]


def test_words_have_lemma_weight_and_offsets():
    assert content_words("My old Dogs have died!") == [
        Word("old", 0.5, 3, 6),
        Word("dog", 2, 7, 11),
        Word("die", 1, 17, 21),
    ]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", []),
        ("I would have been there, wouldn't you?", []),
        ("Awww hahaha, yikes, sooo 2nd 42", []),
        ("He won't, she won\N{RIGHT SINGLE QUOTATION MARK}t, we won ' t", []),
        ("We won and they have gone", ["win", "go"]),
        ("my sister's children recently moved", ["sister", "child", "move"]),
        ("an interesting book, a better book", ["interesting", "book", "good", "book"]),
        ("\N{DOG FACE}dog\N{DOG FACE}", ["dog"]),
        ("x" * 10_000, []),
    ],
    ids=lambda value: str(value)[:30],
)
def test_only_nouns_verbs_and_adjectives_are_content(text, expected):
    assert lemmas(text) == expected


@pytest.mark.parametrize(("text", "weight"), [("I hope", 1), ("a hope", 2), ("So do I. Hope", 2)])
def test_a_noun_right_after_a_subject_pronoun_is_a_verb(text, weight):
    assert [word.weight for word in content_words(text)] == [weight]


@given(st.lists(st.text() | st.sampled_from(["dogs", " ", "'s", "İ", "犬", "собака"])).map("".join))
def test_any_text_gives_ordered_words_that_their_offsets_reproduce(text):
    end = 0
    for word in content_words(text):
        assert end <= word.start < word.end <= len(text)
        assert lemmas(text[word.start : word.end]) == [word.lemma]
        end = word.end


def test_a_keyword_scores_above_the_threshold():
    # Each has tf 1/4 and idf log10(20 / 2) = 1, so they score 0.5, 0.25, 0.125 and 0.5.
    documents = [document(dog=2, run=1, old=0.5, park=2)] + [[]] * 19
    assert select_keywords(documents) == [["dog", "run", "park"]] + [[]] * 19


def test_repeating_a_word_raises_its_score():
    # "old" has tf 2/5 and scores 0.2, where "sad" has 1/5 and scores 0.1.
    words = document(old=0.5, sad=0.5, dog=2) + document(old=0.5, dog=2)
    assert select_keywords([words] + [[]] * 19)[0] == ["old", "dog"]


@pytest.mark.parametrize(("having", "expected"), [(6, ["go"]), (7, [])])
def test_a_word_in_too_many_documents_is_no_keyword(having, expected):
    # log10(10 / 7) = 0.155 and log10(10 / 8) = 0.097.
    assert select_keywords([document(go=1)] * having + [[]] * (10 - having))[0] == expected


def test_no_documents_give_no_keywords():
    assert select_keywords([]) == []
