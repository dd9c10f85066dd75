"""Every run's figures, with their replicates."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from esc_models.core.errors import InputError
from esc_models.evaluation.comparison import tallies
from esc_models.evaluation.comparison.columns import PERPLEXITIES
from esc_models.evaluation.comparison.dialogues import Dialogues
from esc_models.evaluation.comparison.distinct import estimate_distinct
from esc_models.evaluation.comparison.uncertainty import Estimate, Tally, bootstrap
from esc_models.evaluation.metrics.cider import cider_scores
from esc_models.evaluation.metrics.meteor import statistics_if_available
from esc_models.evaluation.metrics.rouge import rouge_l_scores
from esc_models.evaluation.metrics.words import Words, split_words
from esc_models.evaluation.results.systems import Run

Split = Callable[[str], Words]


@dataclass(frozen=True)
class Measured:
    """`copied` are the keys taken from metrics.json, unless the rows belie it: `outdated`."""

    estimates: dict[str, Estimate]
    copied: list[str]
    outdated: bool


def measure(
    runs: Mapping[Run, Dialogues], keys: Collection[str], resamples: int, seed: int
) -> dict[Run, Measured]:
    """At least those of `keys` that each run has."""
    split = cache(split_words)  # systems share their references, and repeat their replies
    meteor = _meteor(list(runs), split) if "meteor" in keys else {}
    measured = {}
    for run, dialogues in runs.items():
        predictions = [split(row["prediction"]) for row in run.rows]
        references = [split(row["reference"]) for row in run.rows]
        try:
            counted = list(_tallies(run, predictions, references, keys))
        except InputError as error:
            raise InputError(f"{run.path}: {error}") from error
        if run in meteor:
            counted.append(tallies.meteor_tally(meteor[run]))
        estimates = dict(_resampled(counted, dialogues, resamples, seed))
        for order in (1, 2):
            if f"dist{order}" in keys:
                estimates[f"dist{order}"] = estimate_distinct(predictions, order, dialogues)
        if dialogues.count < 2:
            estimates = {key: replace(e, replicates=None) for key, e in estimates.items()}
        measured[run] = _with_stored(estimates, run)
    return measured


def _tallies(
    run: Run, predictions: Sequence[Words], references: Sequence[Words], keys: Collection[str]
) -> Iterator[Tally]:
    # BLEU is also what shows that a metrics.json is about other replies.
    if run.stored or any(key.startswith("bleu") for key in keys):
        yield tallies.bleu_tally(predictions, references)
    for key, scores in (("rouge_l", rouge_l_scores), ("cider", cider_scores)):
        if key in keys:
            yield tallies.mean_tally(key, scores(predictions, references))
    if any(key.startswith("strategy") for key in keys):
        yield from tallies.strategy_tallies(run.rows)
    if any(key.startswith("concept") for key in keys):
        yield from tallies.concept_tallies(run.rows)
    # As in `evaluate`, there is no gold-strategy figure without a gold strategy.
    with_gold = any(map(tallies.labelled, run.rows))
    kinds = [key for key in PERPLEXITIES if with_gold or key != "perplexity_gold_strategy"]
    yield from tallies.perplexity_tallies(run.rows, kinds)


def _resampled(
    counted: Sequence[Tally], dialogues: Dialogues, resamples: int, seed: int
) -> Iterator[tuple[str, Estimate]]:
    for tally, figures in zip(counted, bootstrap(counted, dialogues, resamples, seed), strict=True):
        gold = Counter(zip(dialogues.numbers.tolist(), tally.gold, strict=False))
        for (key, value), replicates in zip(tally.values.items(), figures, strict=True):
            defined = math.isfinite(value) and np.isfinite(replicates).all()
            yield key, Estimate(value, replicates if defined else None, gold=gold)


def _with_stored(estimates: dict[str, Estimate], run: Run) -> Measured:
    """Folders of earlier releases have their perplexities in metrics.json alone."""
    stored = {key: value for key, value in run.stored.items() if isinstance(value, float)}
    outdated = any(
        not np.isclose(value, estimates[key].value, rtol=1e-6, atol=1e-6, equal_nan=True)
        for key, value in stored.items()
        if key in estimates
    )
    copied = [k for k in PERPLEXITIES if k in stored and k not in estimates and not outdated]
    return Measured(estimates | {key: Estimate(stored[key]) for key in copied}, copied, outdated)


def _meteor(runs: Sequence[Run], split: Split) -> dict[Run, np.ndarray]:
    """Java starts once, and aligns each distinct pair of texts once."""
    pairs: dict[tuple[str, str], int] = {}
    places = {
        run: [pairs.setdefault((r["prediction"], r["reference"]), len(pairs)) for r in run.rows]
        for run in runs
    }
    counts = statistics_if_available([split(p) for p, _ in pairs], [split(r) for _, r in pairs])
    return {} if counts is None else {run: counts[own] for run, own in places.items()}
