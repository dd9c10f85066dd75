import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file, save_file

from esc_models.core.errors import InputError
from esc_models.knowledge.conceptnet import building as conceptnet_build
from esc_models.knowledge.conceptnet.building import build_index
from esc_models.knowledge.conceptnet.index import ConceptIndex, frequent_anchors
from esc_models.knowledge.conceptnet.rows import Edge

WORDS = ["apple", "boat", "cat", "door", "egg", "fish", "goat", "hat"]
graphs = st.lists(
    st.tuples(st.sampled_from(WORDS), st.sampled_from(WORDS), st.sampled_from([0.5, 1, 2])),
    min_size=1,
)


def graph(*edges):
    return build_index(Edge("/r/RelatedTo", *edge) for edge in edges)


def star(anchor, size):
    """Edges from `anchor` to anchor1, anchor2, ..., which weigh less and less."""
    return [(anchor, f"{anchor}{n}", 10 - n / 10) for n in range(1, size + 1)]


@pytest.fixture(scope="module")
def index():
    terms = (
        "job,lose job,lose,worry,panic,panic attack,attack,feel,feels,felt,give,give up,"
        "taking exams,good,good for,morning,hello,won,don,t,the,of work,work,job interview"
    )
    return graph(*((term, "life", 1) for term in terms.split(",")))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Jobs worried me", ["job", "worry"]),
        ("I lost my job", ["lose job"]),
        ("panic attacks, then panic", ["panic attack", "panic"]),
        ("I panic. Attacks follow", ["panic", "attack"]),
        ("job\ninterview", ["job"]),
        ("it feels as I felt, feeling it", ["feel"]),
        ("I took an exam", ["taking exams"]),
        ("I gave up", ["give up"]),
        ("out of work, good for you", ["work", "good"]),
        ("Hello, good morning! I won't, don't", []),
        ("", []),
    ],
)
def test_mentions_are_the_longest_distinct_concepts_in_order(index, text, expected):
    assert index.mentions(text) == expected


def test_neighbours_come_from_both_directions_heaviest_first():
    index = graph(("job", "money", 1), ("boss", "job", 3), ("job", "desk", 2), ("desk", "pen", 9))
    assert index.related([["job"]], limit=10) == ["boss", "desk", "money"]
    assert index.related([["job"]], limit=2) == ["boss", "desk"]
    assert index.related([["job"]], limit=0) == []


def test_parallel_edges_count_as_their_heaviest():
    index = graph(("job", "desk", 2), ("desks", "jobs", 2), ("job", "boss", 3), ("boss", "job", 1))
    assert index.related([["job"]], limit=10) == ["boss", "desk"]


def test_ties_go_to_shared_neighbours_then_to_the_better_connected():
    edges = [("job", other, 1) for other in ("axe", "wage", "water", "work", "zinc")]
    index = graph(*edges, ("wage", "work", 1), ("work", "toil", 1), *star("water", 9))
    # Closeness: wage 1/sqrt(2), work 1/sqrt(3), the rest 0, of which water has 10 links.
    assert index.related([["job"]], limit=10) == ["wage", "work", "water", "axe", "zinc"]


def test_anchors_take_turns_and_older_utterances_join_later():
    index = graph(*star("cat", 3), *star("dog", 3), *star("fox", 3), *star("owl", 3))
    assert index.related([["cat"], ["dog"], [], ["fox", "owl"]], limit=20) == [
        *["fox1", "owl1"],
        *["fox2", "owl2", "dog1"],
        *["fox3", "owl3", "dog2", "cat1"],
        *["dog3", "cat2"],
        "cat3",
    ]


def test_the_heavier_edge_leads_within_a_turn():
    index = graph(("cat", "milk", 1), ("dog", "bone", 4))
    assert index.related([["cat", "dog"]], limit=1) == ["bone"]


def test_anchors_inflections_and_stop_words_are_not_neighbours():
    edges = [("job", other, 1) for other in ("jobs", "bosses", "it", "of the", "desk")]
    index = build_index(
        [*(Edge("/r/RelatedTo", *edge) for edge in edges), Edge("/r/FormOf", "jobz", "job", 1)]
    )
    assert index.related([["boss"], ["job"]], limit=10) == ["desk"]


def test_skipped_anchors_are_neither_expanded_nor_returned():
    index = graph(("feel", "touch", 1), ("sad", "feel", 2), ("sad", "tear", 1))
    assert index.related([["feel", "sad", "unheard of"]], skip=["feel"], limit=10) == ["tear"]


def test_only_recent_history_is_read():
    index = graph(*star("cat", 1), *star("dog", 1))
    assert index.related([["cat"]] + [["dog"]] * 127, limit=5) == ["dog1", "cat1"]
    assert index.related([["cat"]] + [["dog"]] * 10_000, limit=5) == ["dog1"]


def test_only_the_newest_anchors_are_expanded():
    index = graph(*((f"a{n}", f"b{n}", 1) for n in range(100)))
    related = index.related([[f"a{n}" for n in range(100)]], limit=100)
    assert related == [f"b{n}" for n in range(36, 100)]


def test_offensive_terms_are_anchors_but_not_neighbours():
    edges = [("sad", other, 1) for other in ("shitty", "suicide", "blorf", "dog", "class")]
    labels = [Edge("/r/HasContext", term, "derogatory", 1) for term in ("blorf", "dog")]
    index = build_index([*(Edge("/r/IsA", *edge) for edge in edges + star("dog", 150)), *labels])
    assert index.related([["sad"]], limit=10) == ["dog", "class"]
    assert index.mentions("blorf, suicide") == ["blorf", "suicide"]


def test_a_concept_keeps_its_32_best_neighbours():
    assert graph(*star("cat", 40)).related([["cat"]], limit=99) == [f"cat{n}" for n in range(1, 33)]


def test_lists_shorten_until_the_links_fit(monkeypatch):
    monkeypatch.setattr(conceptnet_build, "MAX_LINKS", 13)  # 10 of them lead back to "cat"
    assert graph(*star("cat", 10)).related([["cat"]], limit=99) == ["cat1", "cat2", "cat3"]


def test_frequent_anchors_count_utterances_and_break_ties_alphabetically():
    mentions = [["sad", "job", "job"], ["sad", "exam"], ["zoo"]]
    assert frequent_anchors(iter(mentions), count=3) == ["sad", "exam", "job"]


@given(graphs, st.lists(st.lists(st.sampled_from(WORDS), max_size=2), max_size=3))
def test_related_concepts_are_exactly_the_one_hop_neighbours(edges, anchors):
    mentioned = {anchor for utterance in anchors for anchor in utterance}
    expected = {word for a, b, _ in edges if mentioned & {a, b} for word in (a, b)} - mentioned
    assert sorted(graph(*edges).related(anchors, limit=99)) == sorted(expected)


@given(graphs, st.randoms(use_true_random=False))
def test_the_order_of_edges_does_not_change_the_index(edges, random):
    assert graph(*random.sample(edges, len(edges))).digest == graph(*edges).digest


@given(st.text(), st.text())
def test_a_mention_is_found_whatever_surrounds_its_sentence(index, before, after):
    assert "panic attack" in index.mentions(f"{before}. Panic attacks! {after}")


def test_the_digest_follows_terms_and_weights():
    edges = [("job", "boss", 1), ("job", "boss", 2), ("job", "desk", 1)]
    assert len({graph(edge).digest for edge in edges}) == 3


def test_a_saved_index_answers_after_its_file_is_gone_and_saves_the_same_bytes(index, tmp_path):
    index.save(tmp_path / "first")
    content = (tmp_path / "first").read_bytes()
    loaded = ConceptIndex.load(tmp_path / "first")
    (tmp_path / "first").write_bytes(bytes(len(content)))
    (tmp_path / "first").unlink()
    loaded.save(tmp_path / "second")
    assert (tmp_path / "second").read_bytes() == content
    assert loaded.digest == index.digest
    assert loaded.related([loaded.mentions("I took exams")], limit=5) == ["life"]


def test_an_index_cut_anywhere_is_refused(index, tmp_path):
    path = tmp_path / "index"
    index.save(path)
    content = path.read_bytes()
    for length in range(0, len(content), 7):
        path.write_bytes(content[:length])
        with pytest.raises(InputError, match="index: the concept index is cut off"):
            ConceptIndex.load(path)


@pytest.mark.parametrize(
    ("metadata", "changes", "message"),
    [
        ({"esc_concept_index": "2"}, {}, "format 2, newer than this release's 1"),
        (None, {}, "not a concept index"),
        ({"esc_concept_index": "1"}, {"concepts": np.zeros(9, np.uint8)}, "damaged"),
        ({"esc_concept_index": "1"}, {"counts": np.ones(3, np.uint8)}, "damaged"),
        ({"esc_concept_index": "1"}, {"neighbours": np.array([1, 2], np.uint32)}, "damaged"),
    ],
)
def test_a_newer_foreign_or_inconsistent_file_is_refused(tmp_path, metadata, changes, message):
    graph(("job", "boss", 1)).save(tmp_path / "good")
    save_file(load_file(tmp_path / "good") | changes, tmp_path / "bad", metadata)
    with pytest.raises(InputError, match=message):
        ConceptIndex.load(tmp_path / "bad")


def test_a_missing_index_is_named(tmp_path):
    with pytest.raises(InputError, match="absent: No such file"):
        ConceptIndex.load(tmp_path / "absent")
