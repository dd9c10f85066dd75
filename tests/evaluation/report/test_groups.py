import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import Example
from esc_models.evaluation.metrics.text import score_text
from esc_models.evaluation.report.groups import Breakdown, stage_of


def row(prediction="a b", reference="a b", strategy=None, predicted=None, loss=1.0, tokens=1):
    return {
        "id": "test-0:1",
        "prediction": prediction,
        "reference": reference,
        "strategy": strategy,
        "predicted_strategy": predicted,
        "losses": {"perplexity": loss},
        "tokens": tokens,
    }


@pytest.mark.parametrize(
    ("length", "stages"), [(1, "e"), (2, "em"), (4, "eeml"), (6, "eemmll"), (7, "eeemmll")]
)
def test_stages_are_thirds_of_a_dialogues_messages(length, stages):
    dialogue = Dialogue((Utterance("supporter", "a"),) * length)
    assert "".join(stage_of(Example(dialogue, n, n + 1))[0] for n in range(length)) == stages


def test_a_strategys_scores_are_of_its_own_replies():
    rows = [
        row("x", "y", "Rare", "Common", loss=9.0),
        row("a b", "a b", "Common", "Common", loss=1.0, tokens=1),
        row("c d", "c e", "Common", "Rare", loss=5.0, tokens=2),
        row("x", "z", None, "Common"),
    ]
    common, rare, unlabelled = Breakdown(rows).by_strategy()
    assert (common.name, common.replies, rare.name, rare.replies) == ("Common", 2, "Rare", 1)
    # Three of four words match, and one of two pairs.
    expected = {"perplexity": math.e**2, "bleu2": 100 * (3 / 8) ** 0.5, "rouge_l": 75}
    assert {key: common.scores[key] for key in expected} == pytest.approx(expected)
    assert (common.scores["strategy_accuracy"], rare.scores["strategy_accuracy"]) == (50, 0)
    assert (unlabelled.ours, unlabelled.replies) == (True, 1)
    assert "strategy_accuracy" not in unlabelled.scores


TEXT = st.lists(st.sampled_from("abcde"), max_size=6).map(" ".join)


@given(st.lists(st.tuples(TEXT, TEXT, st.sampled_from("PQR")), min_size=1, max_size=12))
def test_the_groups_cider_and_rouge_average_to_the_whole_sets(triples):
    groups = Breakdown([row(*triple) for triple in triples]).by_strategy()
    whole = score_text([t[0] for t in triples], [t[1] for t in triples], meteor=False)
    for key in ("cider", "rouge_l"):
        total = sum(group.replies * group.scores[key] for group in groups)
        assert total / len(triples) == pytest.approx(whole[key])


def test_strategies_past_the_256th_are_pooled_and_no_reply_is_lost():
    groups = Breakdown([row(strategy=f"s{n}") for n in range(300)]).by_strategy()
    assert (len(groups), groups[-1].name, groups[-1].replies) == (257, "44 more", 44)
