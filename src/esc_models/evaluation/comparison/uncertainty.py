"""95% intervals and two-sided p-values, from a figure's values on resampled dialogues."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse, stats

from esc_models.evaluation.comparison.dialogues import Dialogues

_TAILS = (0.025, 0.975)


@dataclass(frozen=True, eq=False)
class Estimate:
    """A figure, and its `replicates`: on each resample, or without each dialogue if `jackknife`.

    `gold` is what else than the references it was scored against, for pairs to agree on.
    """

    value: float
    replicates: np.ndarray | None = None
    jackknife: bool = False
    gold: object = None


@dataclass(frozen=True)
class Tally:
    """Figures that `score` works out from the sum of any rows of `counts`, [examples, columns]."""

    values: dict[str, float]
    counts: Any
    score: Callable[[np.ndarray], Any]
    gold: Sequence[object] = ()


def draw(dialogues: int, resamples: int, seed: int) -> Iterator[np.ndarray]:
    """How often each dialogue is in each resample. One seed gives every system the same."""
    generator = np.random.default_rng(seed % 2**64)
    for _ in range(resamples):
        yield np.bincount(generator.integers(dialogues, size=dialogues), minlength=dialogues)


def bootstrap(
    tallies: Sequence[Tally], dialogues: Dialogues, resamples: int, seed: int
) -> list[np.ndarray]:
    """For each tally, its figures on each resample: [figures, resamples]."""
    examples = np.arange(len(dialogues.numbers))
    members = sparse.csr_array((np.ones(len(examples)), (examples, dialogues.numbers)))
    sums = [sparse.csr_array(tally.counts.T @ members) for tally in tallies]
    figures = [np.empty((len(tally.values), resamples)) for tally in tallies]
    with np.errstate(all="ignore"):  # an undefined figure gets no interval
        for number, weights in enumerate(draw(dialogues.count, resamples, seed)):
            for tally, by_dialogue, replicates in zip(tallies, sums, figures, strict=True):
                replicates[:, number] = tally.score(by_dialogue @ weights)
    return figures


def mean(seeds: Sequence[Estimate]) -> Estimate:
    known = [seed.replicates for seed in seeds if seed.replicates is not None]
    value = sum(seed.value for seed in seeds) / len(seeds)
    replicates = np.mean(known, axis=0) if len(known) == len(seeds) else None
    return Estimate(value, replicates, seeds[0].jackknife)


def unlike_gold(estimates: Sequence[Estimate]) -> bool:
    golds = [estimate.gold for estimate in estimates if estimate.gold is not None]
    return any(gold != golds[0] for gold in golds)


def subtract(own: Estimate, baseline: Estimate) -> Estimate | None:
    """The paired difference, or None if either has no replicates."""
    if own.replicates is None or baseline.replicates is None:
        return None
    # Sums in another order differ in their last bits, which must count as a tie.
    gaps = own.replicates - baseline.replicates
    gap = own.value - baseline.value
    return Estimate(gap * (abs(gap) > 1e-9) + 0.0, gaps * (abs(gaps) > 1e-9) + 0.0, own.jackknife)


def interval(estimate: Estimate) -> tuple[float, float] | None:
    replicates = estimate.replicates
    if replicates is None:
        return None
    if estimate.jackknife:
        errors = stats.t.ppf(_TAILS, len(replicates) - 1)
        low, high = estimate.value + errors * _standard_error(replicates)
    else:
        low, high = np.quantile(replicates, _TAILS)
    return float(low), float(high)


def p_value(difference: Estimate, dialogues: int, resamples: int) -> float:
    """The level at which the difference's interval would reach zero."""
    replicates = difference.replicates
    assert replicates is not None
    if not difference.jackknife:
        beyond = min((replicates <= 0).sum(), (replicates >= 0).sum())
        p = 2 * (beyond + 1) / (resamples + 1)
    elif error := _standard_error(replicates):
        p = 2 * stats.t.sf(abs(difference.value) / error, dialogues - 1)
    else:
        p = difference.value == 0
    # Every resample of three dialogues may favour one system, as chance does one time in four.
    return float(min(1, max(p, least_p(resamples), 0.5 ** (dialogues - 1))))


def least_p(resamples: int) -> float:
    return 2 / (resamples + 1)


def _standard_error(left_out: np.ndarray) -> float:
    return float(np.sqrt((len(left_out) - 1) * left_out.var()))
