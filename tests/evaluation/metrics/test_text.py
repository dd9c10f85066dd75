import json
import math

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.rouge.rouge import Rouge

from esc_models.core.errors import InputError
from esc_models.evaluation.metrics.text import score_text
from esc_models.evaluation.metrics.words import split_words

texts = st.lists(st.sampled_from(["i", "am", "so", "sorry", "?"]), max_size=14).map(" ".join)


def test_words_are_lower_case_with_clitics_and_each_full_stop_apart():
    assert split_words("I can't. It's OK.") == ["i", "ca", "n't", ".", "it", "'s", "ok", "."]


@given(st.lists(st.tuples(texts, texts), min_size=1, max_size=6))
@example([("i am", "i am")])
@example([("", "i am"), ("", "so sorry")])
@example([("", ""), ("i", ""), ("so sorry", "so sorry")])
@example([("i am so " * 40 + "sorry", "so i am sorry " * 30 + "?"), ("i", "am")])
def test_bleu_rouge_and_cider_agree_with_pycocoevalcap(pairs):
    predictions, references = zip(*pairs, strict=True)
    columns = [{n: [text] for n, text in enumerate(side)} for side in (references, predictions)]
    bleu, _ = Bleu().compute_score(*columns, verbose=0)
    expected = {f"bleu{order}": score for order, score in enumerate(bleu, 1)}
    expected["rouge_l"], _ = Rouge().compute_score(*columns)
    # Its CIDEr raises where every reference is empty.
    expected["cider"] = Cider().compute_score(*columns)[0] if any(references) else 0

    scores = score_text(predictions, references, meteor=False)

    assert {key: scores[key] / 100 for key in expected} == pytest.approx(expected, abs=1e-9)


def test_a_short_prediction_pays_the_brevity_penalty():
    scores = score_text(["You are not"], ["you are not to blame now"], meteor=False)
    assert scores["bleu2"] == pytest.approx(100 * math.exp(1 - 6 / 3))
    assert scores["rouge_l"] == pytest.approx(100 * 2.44 * 0.5 / (0.5 + 1.44))


def test_distinct_ngrams_are_pooled_but_never_span_two_predictions():
    scores = score_text(["so so sad", "So sad"], ["a", "b"], meteor=False)
    assert (scores["dist1"], scores["dist2"]) == pytest.approx((100 * 2 / 5, 100 * 2 / 3))


def test_empty_predictions_score_zero():
    scores = score_text(["", " "], ["a b", "c"], meteor=False)
    assert scores.pop("meteor") is None
    assert set(scores.values()) == {0}


def test_rouge_handles_texts_of_twenty_thousand_words():
    scores = score_text(["a b " * 10_000], ["b c " * 10_000], meteor=False)
    assert scores["rouge_l"] == pytest.approx(50)


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        (["a"], ["a", "b"], "1 predictions and 2 references"),
        ([], [], "nothing to score"),
        ("ab", "ab", "predictions: expected a list"),
        (["a", None], ["a", "b"], "prediction 2: expected text"),
        (["a"], [["a", "b"]], "reference 1: expected text"),
        (["a" * 100_001], ["a"], "prediction 1: .* the limit is 100,000"),
    ],
)
def test_bad_columns_are_refused(predictions, references, message):
    with pytest.raises(InputError, match=message):
        score_text(predictions, references)


@pytest.mark.parametrize(
    ("system", "expected"),
    [
        ("mime", [20.96, 9.44, 3.13, 19.42, 19.49, 0.25, 0.87]),
        ("kemp", [17.34, 7.50, 2.45, 16.73, 14.77, 0.60, 2.64]),
    ],
)
def test_published_systems_score_as_with_pycocoevalcap(corpora, system, expected):
    lines = (corpora / "peer_outputs" / f"{system}.jsonl").read_text("utf-8").splitlines()
    rows = [json.loads(line) for line in lines]
    scores = score_text(
        [row["prediction"] for row in rows], [row["reference"] for row in rows], meteor=False
    )
    keys = ["bleu1", "bleu2", "bleu4", "rouge_l", "cider", "dist1", "dist2"]
    assert [scores[key] for key in keys] == pytest.approx(expected, abs=0.01)
