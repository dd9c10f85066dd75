import math

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from esc_models.core.errors import InputError
from esc_models.evaluation.metrics.strategy import preference_bias, score_strategies


def test_scores_match_a_hand_calculation():
    scores = score_strategies(predictions=list("ABBBAB"), references=list("AAAABB"))
    assert scores.pop("confusion_matrix") == {"A": {"A": 1, "B": 3}, "B": {"A": 1, "B": 1}}
    # B beats A three times and loses once, so the strengths are 1.5 and 0.5.
    assert scores["preference_bias"] == pytest.approx(0.5)
    assert scores["strategy_accuracy"] == pytest.approx(100 * 2 / 6)


def test_macro_f1_weighs_strategies_and_weighted_f1_weighs_examples():
    scores = score_strategies(predictions=list("AABB"), references=list("AAAB"))
    assert scores["strategy_macro_f1"] == pytest.approx(100 * (4 / 5 + 2 / 3) / 2)
    assert scores["strategy_weighted_f1"] == pytest.approx(100 * (3 * 4 / 5 + 2 / 3) / 4)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("predictions", "references", "bias"),
    [
        pytest.param("AABC", "AABC", 0, id="perfect"),
        pytest.param("A", "A", 0, id="one strategy"),
        pytest.param("AAAAAAAA", "ABCDEFGH", math.sqrt(7), id="constant"),
        pytest.param("ABAB", "BACC", math.sqrt(0.5), id="never predicted"),
        pytest.param("CC", "AB", math.sqrt(2), id="never gold"),
    ],
)
def test_preference_bias_is_defined_at_the_extremes(predictions, references, bias):
    scores = score_strategies(list(predictions), list(references))
    assert scores["preference_bias"] == pytest.approx(bias)


def test_preference_bias_agrees_with_a_fit_by_logistic_regression():
    confusion = np.random.default_rng(0).poisson(np.arange(1, 9) * 5, size=(8, 8))
    gold, predicted = np.indices((8, 8)).reshape(2, -1)
    contests = np.eye(8)[predicted] - np.eye(8)[gold]
    fit = LogisticRegression(C=1e9, fit_intercept=False, tol=1e-10).fit(
        np.vstack([contests, -contests]), np.repeat([1, 0], 64), np.tile(confusion.ravel(), 2)
    )
    strengths = np.exp(fit.coef_[0])
    assert preference_bias(confusion) == pytest.approx(strengths.std() / strengths.mean(), abs=1e-5)


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        (["A"], ["A", "B"], "1 predictions and 2 references"),
        ([None], ["A"], "name of a strategy, found None"),
        (list(map(str, range(257))), ["0"] * 257, "257 different strategies"),
    ],
)
def test_bad_columns_are_refused(predictions, references, message):
    with pytest.raises(InputError, match=message):
        score_strategies(predictions, references)
