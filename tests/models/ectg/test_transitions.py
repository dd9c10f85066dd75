import math
from collections import Counter

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given
from hypothesis import strategies as st

from esc_models.core.errors import InputError
from esc_models.models.ectg.graph.transitions import GRAPH_FILE, TransitionGraph

# "good" is in every reply, so it is exactly at chance; "rain" -> "wet" is seen once.
PAIRS = [
    (["dog"], ["vet", "good"]),
    (["dog", "dog"], ["vet", "good", "vet"]),
    (["dog"], ["vet", "dog", "good"]),
    (["dog"], ["dog", "good"]),
    (["exam"], ["study", "good"]),
    (["exam"], ["study", "good"]),
    (["exam"], ["vet", "good"]),
    (["rain"], ["wet", "good"]),
]
keywords = st.lists(st.sampled_from("abcde"), max_size=3)
pair_lists = st.lists(st.tuples(keywords, keywords), max_size=30)


@pytest.fixture
def graph():
    return TransitionGraph.build(iter(PAIRS))


def named_edges(graph):
    edges = graph.edges.todok().items()
    return {(graph.concepts[head], graph.concepts[tail]): count for (head, tail), count in edges}


def test_edges_are_seen_twice_and_more_often_than_by_chance(graph):
    assert graph.concepts == ["dog", "exam", "study", "vet"]
    assert named_edges(graph) == {("dog", "dog"): 2, ("dog", "vet"): 3, ("exam", "study"): 2}
    assert graph.tail_counts.tolist() == [2, 0, 2, 4]


@given(pair_lists)
def test_edges_agree_with_counting_pair_by_pair(pairs):
    heads = Counter(head for utterance, _ in pairs for head in set(utterance))
    tails = Counter(tail for _, reply in pairs for tail in set(reply))
    both = Counter((h, t) for utterance, reply in pairs for h in set(utterance) for t in set(reply))
    expected = {
        (head, tail): count
        for (head, tail), count in both.items()
        if count >= 2 and count / heads[head] > tails[tail] / len(pairs)
    }
    graph = TransitionGraph.build(pairs)
    assert named_edges(graph) == expected
    assert graph.concepts == sorted({concept for edge in expected for concept in edge})


@given(pair_lists)
def test_the_order_of_the_pairs_changes_nothing(pairs):
    backwards = [(heads[::-1], tails[::-1]) for heads, tails in reversed(pairs)]
    assert TransitionGraph.build(pairs).digest == TransitionGraph.build(backwards).digest


def test_numbers_are_distinct_ordered_and_known(graph):
    assert graph.numbers(["vet", "rain", "dog", "vet"]) == [3, 0]


def test_the_mask_marks_each_heads_tails_and_none_for_padding(graph):
    mask = graph.tail_mask(np.array([[0, -1], [3, 1]]))
    assert mask.dtype == bool
    assert mask.tolist() == [[[1, 0, 0, 1], [0, 0, 0, 0]], [[0, 0, 0, 0], [0, 0, 1, 0]]]
    assert graph.tail_mask(np.zeros((2, 0), dtype=int)).shape == (2, 0, 4)


def test_an_empty_graph_can_be_used_and_saved(tmp_path):
    TransitionGraph.build([]).with_vectors(np.zeros((0, 8))).save(tmp_path / GRAPH_FILE)
    graph = TransitionGraph.load(tmp_path / GRAPH_FILE)
    assert (len(graph), graph.numbers(["dog"]), graph.vectors.shape) == (0, [], (0, 8))
    assert graph.tail_mask(np.full((2, 1), -1)).shape == (2, 1, 0)


@pytest.mark.parametrize("typed", ["dog", "Dogs", " DOG ", "my dog's"])
def test_next_concepts_are_ranked_by_count_times_pmi(graph, typed):
    # 2 ln 2 = 1.39 is more than 3 ln 1.5 = 1.22.
    assert graph.next_concepts(typed) == [
        ("dog", 2, 0.5, pytest.approx(math.log(2))),
        ("vet", 3, 0.75, pytest.approx(math.log(1.5))),
    ]


def test_previous_concepts_follow_edges_backwards(graph):
    assert graph.previous_concepts("vet") == [("dog", 3, 0.75, pytest.approx(math.log(1.5)))]
    assert graph.next_concepts("vet") == graph.previous_concepts("exam") == []


def test_a_limit_keeps_the_best_and_must_be_positive(graph):
    assert [edge.concept for edge in graph.next_concepts("dog", limit=1)] == ["dog"]
    with pytest.raises(InputError, match="at least 1"):
        graph.next_concepts("dog", limit=-1)


@pytest.mark.parametrize(
    ("typed", "ending"),
    [("exxam", "close matches: exam"), ("dogs and exams", "matches: dog, exam"), ("", "concepts")],
)
def test_an_unknown_concept_is_refused_with_close_matches(graph, typed, ending):
    with pytest.raises(InputError, match=f"{ending}$"):
        graph.next_concepts(typed)


def test_vectors_and_statistics_go_into_a_copy(graph):
    copy = graph.with_vectors(np.ones((4, 2)), auc=None, reachable=0.5)
    assert (graph.vectors, graph.statistics) == (None, {})
    assert (copy.vectors.dtype, copy.statistics) == (np.float32, {"reachable": 0.5})
    others = [graph, copy.with_vectors(np.zeros((4, 2))), copy.with_vectors(copy.vectors, auc=1)]
    assert copy.digest not in [other.digest for other in others]


def test_vectors_for_another_graph_are_refused(graph):
    with pytest.raises(InputError, match=r"\[4, width\], not \[3, 2\]"):
        graph.with_vectors(np.ones((3, 2)))


@pytest.mark.parametrize("vectors", [None, np.arange(8.0).reshape(2, 4).T])
def test_a_saved_graph_loads_the_same_and_saves_the_same_bytes(graph, vectors, tmp_path):
    if vectors is not None:
        graph = graph.with_vectors(vectors, reachable=0.6, auc=0.9)
    graph.save(tmp_path / "first")
    loaded = TransitionGraph.load(tmp_path / "first")
    loaded.save(tmp_path / "second")
    assert (tmp_path / "first").read_bytes() == (tmp_path / "second").read_bytes()
    assert (loaded.digest, loaded.statistics) == (graph.digest, graph.statistics)
    assert loaded.next_concepts("dog") == graph.next_concepts("dog")
    np.testing.assert_array_equal(loaded.vectors, vectors)


def other_file(metadata):
    return lambda _: safetensors.numpy.save({"weight": np.ones(1)}, metadata)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda content: content[:-5], "cut off or damaged"),
        (lambda content: content.replace(b"exam", b"exit"), "cut off or damaged"),
        (other_file({"esc_transition_graph": "1"}), "cut off or damaged"),
        (other_file({"esc_transition_graph": "2"}), "upgrade esc-models"),
        (other_file(None), "not a transition graph"),
    ],
)
def test_a_bad_file_is_refused_with_its_name_and_the_cause(graph, tmp_path, change, cause):
    path = tmp_path / GRAPH_FILE
    graph.save(path)
    path.write_bytes(change(path.read_bytes()))
    with pytest.raises(InputError, match=f"{GRAPH_FILE}: .*{cause}"):
        TransitionGraph.load(path)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InputError, match=f"{GRAPH_FILE}: No such file"):
        TransitionGraph.load(tmp_path / GRAPH_FILE)
