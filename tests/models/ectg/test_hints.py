"""Concepts as hints: how they are chosen, and how the generator reads them."""

import math

import pytest
import torch
from torch.testing import assert_close

from esc_models import EctgForConditionalGeneration
from esc_models.models.ectg.decoders.concept_decoder import without_own_edges
from esc_models.models.ectg.decoders.graph_attention import GraphAttention
from esc_models.models.ectg.decoders.hints import Concepts, Hints, mixed
from esc_models.models.ectg.decoders.unpadded import Layout
from esc_models.models.ectg.forcing import RewardForced


def test_a_stock_word_falls_behind_a_rarer_one_that_the_context_calls_for():
    hints = Hints(3)
    hints.count(torch.tensor([[0] * 13 + [1, 2, 2, 2, -1]]))  # shares of 0.7, 0.1 and 0.2
    ids, chances = hints(torch.tensor([[0.4, 0.2, 0.25, 0.15]]), most=4)
    # 0.2 ln 2 = 0.139, then 0.25 ln 1.25 = 0.056; the first is less likely than usual.
    assert ids.tolist() == [[1, 2, -1, -1]]
    assert chances[0, :2].tolist() == pytest.approx([0.6, 0.75])


def test_a_share_of_training_rows_read_one_or_more_gold_concepts_as_sure():
    torch.manual_seed(0)
    hints = Concepts(torch.full((4000, 3), 7), torch.full((4000, 3), 0.2))
    ids, chances = mixed(hints, torch.tensor([[1, 2]]).expand(4000, -1), share=0.25, dropout=0.5)
    rows = [*map(tuple, ids.tolist())]
    shares = [rows.count(row) / 4000 for row in ((7, 7, 7), (1, -1, -1), (1, 2, -1))]
    assert shares == pytest.approx([0.75, 0.125, 0.125], abs=0.02)
    assert_close(chances, torch.where(ids == 7, 0.2, 1.0))


def test_an_edges_count_and_its_return_to_the_head_are_evidence():
    attention = GraphAttention(2, 2, 4, by_counts=True).requires_grad_(False)
    for weight in attention.parameters():
        weight.zero_()
    attention.evidence.bias[1] = math.log(2)
    inputs = torch.ones(1, 2), torch.ones(4, 2), torch.tensor([0]), Layout(torch.ones(1, 1))
    found = attention(*inputs, torch.tensor([[2, 5, 0, 1]], dtype=torch.uint8))
    assert_close(found.concepts(), torch.tensor([[0.4, 0.5, 0, 0.1]]))


def test_a_training_reply_is_not_among_the_counts_that_it_reads():
    counts = torch.tensor([[[2, 3, 3, 0]]], dtype=torch.uint8)
    assert without_own_edges(counts, torch.tensor([[0, 1, 3]]), None).tolist() == [[[0, 2, 3, 0]]]


def test_forced_tokens_share_a_reward_until_each_is_written():
    reward = RewardForced(torch.tensor([[1, -1, -1, -1], [1, 2, 3, 3]]))
    beams = torch.tensor([[0, 2], [0, 1], [0, 2], [0, 0]])
    wanted = [[0, 1, 0, 0], [0, 0, 0, 0], [0, 0.5, 0, 0.5], [0, 0.5, 0.5, 0.5]]
    assert_close(reward(beams, torch.zeros(4, 4)), 2.5 * torch.tensor(wanted))


@pytest.fixture(scope="module")
def hinting(toy):
    model, processor, batch = toy(concept_hints=True, shuffle_concepts=True, max_concepts=2)
    optimiser = torch.optim.AdamW(model.train().parameters(), 5e-3)
    for _ in range(100):
        model(**batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
    return model.eval(), processor


def test_a_trained_model_hints_at_its_replys_concepts_by_their_edges(hinting, exchanges, tmp_path):
    model, processor = hinting
    model.save_pretrained(tmp_path)
    model = EctgForConditionalGeneration.from_pretrained(tmp_path)
    inputs = processor([said for said, _ in exchanges[:3]], return_tensors="pt")
    assert [found[0] for found in model.predict_concepts(**inputs)] == ["vet", "park", "grade"]
    assert model.explain(model.encode(**inputs))[2]["transitions"][0]["head"] == "exam"
    assert processor.decode_replies(model.generate(**inputs)) == [r for _, r in exchanges[:3]]


def test_concepts_leave_the_contexts_states_as_they_are(hinting):
    model, processor = hinting
    inputs = processor("My exam is over.", return_tensors="pt")
    length = inputs["input_ids"].size(1)
    one, other = (model.encode(**inputs, concepts=[c]).last_hidden_state for c in ("vet", "park"))
    assert_close(one[:, -length:], other[:, -length:])


def test_a_hint_is_read_as_a_forced_concept_only_once_it_is_sure(hinting, monkeypatch):
    model, processor = hinting
    monkeypatch.setattr(model.config, "max_concepts", 1)
    inputs = processor("My exam is over.", return_tensors="pt")
    forced = model.encode(**inputs, concepts=["grade"]).last_hidden_state
    for trust, is_sure in ((0.1, False), (100, True)):
        monkeypatch.setattr(model.config, "hint_trust", trust)
        assert (
            torch.allclose(model.encode(**inputs).last_hidden_state, forced, atol=1e-5) == is_sure
        )
