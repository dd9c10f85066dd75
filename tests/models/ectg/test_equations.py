"""Each part against a hand calculation, or its equation written as a loop."""

from math import exp, log

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import tensor
from torch.nn.functional import elu
from torch.testing import assert_close

from esc_models.models.ectg.decoders.concept_decoder import ConceptFlow
from esc_models.models.ectg.decoders.copying import CopyAttention, label_losses, log_mixture
from esc_models.models.ectg.decoders.graph_attention import GraphAttention
from esc_models.models.ectg.decoders.insertion import gap_weights
from esc_models.models.ectg.decoders.sampled_softmax import sampled_logits
from esc_models.models.ectg.decoders.unpadded import Layout


def test_with_even_attention_a_shared_tail_gets_a_share_from_each_head():
    attention = GraphAttention(state_size=2, concept_size=2, size=2)
    for weight in attention.parameters():
        weight.data.zero_()
    # Head 0 leads to 1, 2 and the stop; head 1 to 2 and the stop.
    tails = tensor([[0, 1, 1, 1], [0, 0, 1, 1]]).bool()
    pairs = Layout(torch.ones(1, 2).bool())
    found = attention(torch.ones(1, 2), torch.ones(4, 2), tensor([0, 1]), pairs, tails)
    assert_close(found.concepts(), tensor([[0, 1 / 6, 1 / 6 + 1 / 4, 1 / 6 + 1 / 4]]))
    assert found.likeliest_heads(tensor([2])).tolist() == [1]
    assert found.likeliest_heads(tensor([1])).tolist() == [0]


@given(st.integers(0, 10**6))
def test_graph_attention_is_its_equations_and_sums_to_one(seed):
    torch.manual_seed(seed)
    net, states, vectors = GraphAttention(5, 3, 4), torch.randn(2, 5), torch.randn(7, 3)
    present = tensor([[True, True, True], [True, False, False]])
    heads, tails = torch.randint(6, (4,)), torch.rand(4, 7) < 0.5
    tails[:, -1] = True
    found = net(states, vectors, heads, Layout(present), tails).concepts()

    expected = torch.zeros(2, 7)
    for step, pairs in enumerate(([0, 1, 2], [3])):
        scores, choices = [], []
        for pair in pairs:
            query = elu(net.tail_query(torch.cat([states[step], vectors[heads[pair]]])))
            neighbours = tails[pair].nonzero()[:, 0]
            keys = elu(net.tail_key(vectors[neighbours]))
            weights = (keys @ query / 2).softmax(0)
            subgraph = net.subgraph(torch.cat([weights @ keys, query])).tanh()
            scores.append(elu(net.head_query(states[step])) @ elu(net.head_key(subgraph)) / 2)
            choices.append((neighbours, weights))
        for share, (neighbours, weights) in zip(
            torch.stack(scores).softmax(0), choices, strict=True
        ):
            expected[step, neighbours] += share * weights
    assert_close(found, expected)
    assert_close(found.sum(1), torch.ones(2))


def test_the_concept_flow_runs_from_the_first_utterance_to_the_last():
    torch.manual_seed(0)
    flow, vectors = ConceptFlow(3, 4), torch.randn(1, 4, 2, 3)
    present = tensor([[[1, 1], [0, 0], [1, 0], [1, 1]]]).bool()
    state = torch.zeros(4)
    for concepts in (vectors[0, 2, :1], vectors[0, 1, :0], vectors[0, 0]):
        projected = elu(flow.project(concepts))
        state = flow.gru((projected @ flow.bilinear(state)).softmax(0) @ projected, state)
    assert_close(flow(vectors, present, tensor([[True, True, True, False]]))[0], state)


def test_the_copy_mixture_by_hand():
    logits = tensor([[[0.5, 0.25, 0.25]]]).log()
    generated, copied = tensor([[0.6]]), 0.4 * tensor([[[0.5, 0.25, 0.25, 0]]])
    source = tensor([[2, 1, 2, -1]])
    mixture = log_mixture(logits, generated, copied, source).exp()
    assert_close(mixture, tensor([[[0.3, 0.15 + 0.1, 0.15 + 0.3]]]))
    loss = label_losses(tensor([0.25]), generated[0], copied[0], source, tensor([2]))
    assert loss.item() == pytest.approx(-log(0.45))


def test_the_gate_shares_out_one_and_is_shut_where_nothing_can_be_copied():
    torch.manual_seed(0)
    copyable = tensor([[True, False, True], [False, False, False]])
    generated, copied = CopyAttention(4, 2)(torch.randn(2, 5, 4), torch.randn(2, 3, 2), copyable)
    assert_close(generated + copied.sum(2), torch.ones(2, 5))
    assert_close(generated[0], torch.full((5,), 1 / (1 + exp(-2.5))))
    assert not copied[0, :, 1].any()
    assert not copied[1].any()


def test_a_gaps_middle_token_weighs_most():
    real, kept = tensor([[1, 1, 1, 1, 1, 1, 0]]).bool(), tensor([[0, 0, 0, 1, 0, 0, 0]]).bool()
    gaps, weights = gap_weights(real, kept)
    side, total = exp(-0.5), 1 + 2 * exp(-0.5)
    assert gaps[0, :6].tolist() == [0, 0, 0, 1, 1, 1]
    assert_close(weights, tensor([[side / total, 1 / total, side / total, 0, 0.5, 0.5, 0]]))


def test_the_insertion_loss_is_the_mean_over_gaps(toy):
    model, _, _ = toy()
    net, end = model.insertion, model.config.eos_token_id
    memory, readable = torch.randn(1, 2, 64), torch.ones(1, 2).bool()
    states, _ = net(tensor([[12, 13]]), memory, readable)
    scores = (states @ net.embedding.weight.T).log_softmax(1)
    expected = -((scores[0, 10] + scores[0, 11]) / 2 + scores[1, end] + scores[2, 14]) / 3
    reply, kept = tensor([[10, 11, 12, 13, 14, -1]]), tensor([[0, 0, 1, 1, 0, 0]]).bool()
    assert_close(net.loss(reply, kept, memory, readable), expected)


def test_the_sampled_softmax_keeps_needed_logits_and_estimates_their_normaliser():
    torch.manual_seed(0)
    states, embeddings = torch.randn(1, 4) / 2, torch.randn(400, 4)
    needed, whole = tensor([399, 123, -1]), states @ embeddings.T
    draws = [sampled_logits(states, embeddings, needed, 8) for _ in range(400)]
    for logits, columns in draws:
        assert logits.size(1) < 150
        assert_close(logits[:, columns[needed[:2]]], whole[:, needed[:2]])
    mean = torch.stack([logits.exp().sum() for logits, _ in draws]).mean()
    assert mean.item() == pytest.approx(whole.exp().sum().item(), rel=0.03)
    assert_close(sampled_logits(states, embeddings, needed, 1)[0], whole)


def test_noise_cuts_the_concepts_short_and_swaps_in_only_what_is_on_offer(toy):
    noised = toy()[0].concept_decoder.noised
    targets = tensor([[0, 1, 2]]).expand(4000, 3)
    odds = tensor([0, 0, 0, 0.1, 0.9]).expand(4000, 4, 5)  # vertex 3, or the stop
    cut = noised(targets, odds, swap=0, drop=0.5)
    assert {tuple(row) for row in cut.tolist()} == {
        (-1, -1, -1),
        (0, -1, -1),
        (0, 1, -1),
        (0, 1, 2),
    }
    assert (cut >= 0).float().mean(0).tolist() == pytest.approx([1 / 2, 1 / 4, 1 / 8], abs=0.03)
    swapped = noised(targets, odds, swap=0.25, drop=0)
    assert ((swapped == targets) | (swapped == 3)).all()
    assert (swapped == 3).float().mean().item() == pytest.approx(0.25, abs=0.03)
