"""Raters' agreement, the sign test, and the intervals of a mean and of a share."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, stdev

import numpy as np
from scipy import stats

RESAMPLES = 10_000


def agreement_share(items: Sequence[Sequence[int]]) -> float:
    """The share of an item's pairs of raters who gave the same answer, averaged over items."""
    return fmean(
        sum(math.comb(n, 2) for n in Counter(answers).values()) / math.comb(len(answers), 2)
        for answers in items
    )


def fleiss_kappa(items: Sequence[Sequence[int]]) -> float | None:
    """Of each item's answers, two or more. None if there is no item or only one kind of answer.

    Every item weighs the same, in the agreement and in the answers' shares, however many raters
    it has. With equal numbers that is Fleiss' own formula.
    """
    shares: dict[int, float] = {}
    for answers in items:
        raters, counts = len(answers), Counter(answers)
        for answer, n in counts.items():
            shares[answer] = shares.get(answer, 0) + n / raters / len(items)
    if len(shares) < 2:
        return None
    chance = sum(share**2 for share in shares.values())
    return (agreement_share(items) - chance) / (1 - chance)


def sign_test(wins: int, losses: int) -> float | None:
    """The exact two-sided p-value, or None if there are only ties."""
    return float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else None


def mean_interval(values: Sequence[float], low: float, high: float) -> list[float] | None:
    """Student's 95% interval, kept within the scale, or None for fewer than two values."""
    if len(values) < 2:
        return None
    margin = float(stats.t.ppf(0.975, len(values) - 1)) * stdev(values) / math.sqrt(len(values))
    return [max(fmean(values) - margin, low), min(fmean(values) + margin, high)]


def grouped_interval(groups: Sequence[Sequence[float]]) -> list[float] | None:
    """The 95% percentile bootstrap of all values' mean, drawing whole groups. It needs two."""
    if len(groups) < 2:
        return None
    result = stats.bootstrap(
        ([sum(group) for group in groups], [len(group) for group in groups]),
        lambda sums, sizes, axis: sums.sum(axis) / sizes.sum(axis),
        paired=True,
        n_resamples=RESAMPLES,
        batch=1000,
        method="percentile",
        random_state=np.random.default_rng(0),  # `rng` would need SciPy 1.15
    )
    return list(map(float, result.confidence_interval))
