"""Scores of predicted strategies against the gold ones."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.metrics import f1_score

from esc_models.core.errors import InputError
from esc_models.data.strategies import one_spelling
from esc_models.evaluation.metrics.pairs import check_paired

MAX_STRATEGIES = 256

_MAX_ROUNDS = 2000


def score_strategies(predictions: Sequence[str], references: Sequence[str]) -> dict[str, Any]:
    """Accuracy and F1 from 0 to 100, preference bias, and counts as {gold: {predicted: count}}.

    The strategies are those that occur on either side.
    """
    check_paired(predictions=predictions, references=references)
    predictions, references = spell_alike(predictions, references)
    names = sorted({*predictions, *references})
    if len(names) > MAX_STRATEGIES:
        raise InputError(f"{len(names):,} different strategies; the limit is {MAX_STRATEGIES}")
    pairs = Counter(zip(references, predictions, strict=True))
    counts = {gold: {predicted: pairs[gold, predicted] for predicted in names} for gold in names}
    confusion = np.array([list(row.values()) for row in counts.values()])
    f1 = 100 * f1_score(references, predictions, labels=names, average=None)
    return {
        "strategy_accuracy": float(100 * confusion.trace() / confusion.sum()),
        "strategy_macro_f1": float(f1.mean()),
        "strategy_weighted_f1": float(np.average(f1, weights=confusion.sum(axis=1))),
        "preference_bias": preference_bias(confusion),
        "confusion_matrix": counts,
    }


def spell_alike(
    predictions: Sequence[str], references: Sequence[str]
) -> tuple[list[str], list[str]]:
    """Both, with one name for each strategy: the references', where they have it."""
    for strategy in (both := [*references, *predictions]):
        if not isinstance(strategy, str):
            raise InputError(f"expected the name of a strategy, found {strategy!r:.60}")
    spelled = one_spelling(both)
    return spelled[len(references) :], spelled[: len(references)]


def preference_bias(confusion: np.ndarray) -> float:
    """The standard deviation of Bradley-Terry strengths whose mean is 1 (Kang et al., 2024).

    In `confusion[gold, predicted]`, each count is a win of the predicted strategy over the gold.
    Zermelo's iteration stays finite for a strategy that never wins or never loses. EmoDynamiX
    stops it after 20 rounds, and we once it has settled.
    """
    wins, contests = confusion.sum(axis=0), confusion + confusion.T
    strengths = np.ones(len(confusion))
    for _ in range(_MAX_ROUNDS):
        exposure = _divide(contests, np.add.outer(strengths, strengths)).sum(axis=1)
        previous, strengths = strengths, _divide(wins, exposure)
        strengths /= strengths.mean()
        if np.abs(strengths - previous).max() < 1e-9:
            break
    return float(strengths.std())


def _divide(counts: np.ndarray, by: np.ndarray) -> np.ndarray:
    return np.divide(counts, by, out=np.zeros_like(by), where=counts > 0)
