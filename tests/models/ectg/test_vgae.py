from itertools import product

import numpy as np
import pytest
import torch

from esc_models.models.ectg.graph import vgae
from esc_models.models.ectg.graph.transitions import TransitionGraph
from esc_models.models.ectg.graph.vgae import split_links, vertex_vectors


def graph_of(edges):
    """A graph with exactly these edges: the empty pairs put every one above chance."""
    pairs = [([head], [tail]) for head, tail in edges] * 2
    return TransitionGraph.build(pairs + [([], [])] * len(pairs))


def cliques(names, size):
    pairs = product(names, range(size), range(size))
    return graph_of([(f"{name}{head}", f"{name}{tail}") for name, head, tail in pairs])


@pytest.fixture(scope="module")
def topics():
    """Four topics of twelve concepts, linked only within a topic: 264 links, all degrees equal."""
    return cliques("abcd", 12)


def test_vectors_predict_links_where_degrees_cannot(topics):
    vectors, auc = vertex_vectors(topics, width=16)
    assert (vectors.shape, vectors.dtype) == ((48, 16), np.float32)
    assert auc > 0.95


def test_held_out_links_are_not_trained_on_in_either_direction(topics):
    parts = split_links(topics, np.random.default_rng(0))
    training, held_out, unlinked = ({frozenset(pair) for pair in part.tolist()} for part in parts)
    assert (len(training), len(held_out), len(unlinked)) == (251, 13, 13)
    assert not training & held_out
    assert all(topics.edges[a, b] for a, b in training | held_out)
    assert not any(topics.edges[a, b] for a, b in unlinked)


def test_messages_are_scaled_by_the_degrees_of_both_ends():
    # The path 0 - 1 - 2 has degrees 2, 3 and 2 with its self-loops.
    adjacency = vgae._normalised_adjacency(np.array([[0, 1], [1, 2]]), 3).to_dense()
    link = 6**-0.5
    expected = [[1 / 2, link, 0], [link, 1 / 3, link], [0, link, 1 / 2]]
    torch.testing.assert_close(adjacency, torch.tensor(expected))


def test_the_seed_alone_decides_and_global_generators_stay(topics, monkeypatch):
    monkeypatch.setattr(vgae, "STEPS", 3)
    torch_state, numpy_state = torch.get_rng_state(), np.random.get_state()
    first, again, other = (vertex_vectors(topics, 8, seed)[0] for seed in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(torch.get_rng_state(), torch_state)
    np.testing.assert_equal(np.random.get_state(), numpy_state)


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_it_trains_where_gradients_are_off(topics, mode, monkeypatch):
    monkeypatch.setattr(vgae, "STEPS", 3)
    with mode():
        vectors, _ = vertex_vectors(topics, width=8)
    assert np.array_equal(vectors, vertex_vectors(topics, width=8)[0])


@pytest.mark.parametrize(
    "graph",
    [graph_of([]), graph_of(["aa"]), graph_of(["ab"]), graph_of(["ab", "cc"]), cliques("a", 25)],
    ids=["empty", "loop", "edge", "isolated", "complete"],
)
def test_a_graph_with_too_little_to_hold_out_gets_vectors_and_no_auc(graph):
    vectors, auc = vertex_vectors(graph, width=8)
    assert (vectors.shape, auc) == ((len(graph), 8), None)
    assert np.isfinite(vectors).all()
    assert vectors.any(axis=1).all()


def test_progress_goes_to_stderr(capsys):
    vertex_vectors(graph_of(["ab"]), width=2)
    out, err = capsys.readouterr()
    assert not out
    assert "vertex vectors" in err
