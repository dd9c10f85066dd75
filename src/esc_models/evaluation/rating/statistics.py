"""Fleiss' kappa, the sign test, and a mean's interval."""

import math
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, stdev

from scipy import stats


def fleiss_kappa(items: Sequence[Sequence[int]]) -> float | None:
    """Of each item's answers, two or more. None if there is no item or only one kind of answer.

    Every item weighs the same, in the agreement and in the answers' shares, however many raters
    it has. With equal numbers that is Fleiss' own formula.
    """
    shares: dict[int, float] = {}
    agreements = []
    for answers in items:
        raters, counts = len(answers), Counter(answers)
        agreements.append(sum(n * (n - 1) for n in counts.values()) / (raters * (raters - 1)))
        for answer, n in counts.items():
            shares[answer] = shares.get(answer, 0) + n / raters / len(items)
    if len(shares) < 2:
        return None
    chance = sum(share**2 for share in shares.values())
    return (fmean(agreements) - chance) / (1 - chance)


def sign_test(wins: int, losses: int) -> float | None:
    """The exact two-sided p-value, or None if there are only ties."""
    return float(stats.binomtest(wins, wins + losses).pvalue) if wins + losses else None


def mean_interval(values: Sequence[float], low: float, high: float) -> list[float] | None:
    """Student's 95% interval, kept within the scale, or None for fewer than two values."""
    if len(values) < 2:
        return None
    margin = float(stats.t.ppf(0.975, len(values) - 1)) * stdev(values) / math.sqrt(len(values))
    return [max(fmean(values) - margin, low), min(fmean(values) + margin, high)]
