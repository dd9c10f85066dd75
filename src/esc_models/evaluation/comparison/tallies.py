"""Each metric as counts that add up over replies, so that a resample costs one sum.

The figures themselves come from the functions that `score` and `evaluate` call.
"""

from collections.abc import Collection, Iterator, Sequence

import numpy as np
from scipy import sparse

from esc_models.data.strategies import label_key
from esc_models.evaluation.comparison.uncertainty import Tally
from esc_models.evaluation.metrics.bleu import ORDERS, bleu_statistics, corpus_bleu
from esc_models.evaluation.metrics.concepts import score_concepts
from esc_models.evaluation.metrics.meteor import corpus_meteor, summable
from esc_models.evaluation.metrics.perplexity import perplexity, reply_mean_perplexity
from esc_models.evaluation.metrics.strategy import score_strategies, spell_alike
from esc_models.evaluation.metrics.words import Words
from esc_models.evaluation.results.systems import Row

_STRATEGY_KEYS = ("strategy_accuracy", "strategy_macro_f1", "strategy_weighted_f1")


def bleu_tally(predictions: Sequence[Words], references: Sequence[Words]) -> Tally:
    counts = bleu_statistics(predictions, references)
    scores = zip(ORDERS, corpus_bleu(counts), strict=True)
    values = {f"bleu{order}": 100 * float(score) for order, score in scores}
    return Tally(values, counts, lambda totals: 100 * corpus_bleu(totals[None]))


def meteor_tally(statistics: np.ndarray) -> Tally:
    values = {"meteor": 100 * corpus_meteor(statistics)}
    return Tally(values, summable(statistics), lambda totals: 100 * corpus_meteor(totals[None]))


def mean_tally(key: str, scores: np.ndarray) -> Tally:
    counts = np.column_stack([scores, np.ones(len(scores))])
    return Tally({key: 100 * float(scores.mean())}, counts, lambda sums: 100 * sums[0] / sums[1])


def perplexity_tallies(rows: Sequence[Row], keys: Collection[str]) -> Iterator[Tally]:
    """For each of the `keys` that every row has a loss for."""

    def exp_mean(totals: np.ndarray) -> float:
        return np.exp(totals[0] / totals[1])

    for key in keys:
        kind = "perplexity" if key == "reply_mean_perplexity" else key
        if not all(kind in row.get("losses", ()) for row in rows):
            continue
        losses, tokens = [row["losses"][kind] for row in rows], [row["tokens"] for row in rows]
        if key == kind:
            value, columns = perplexity(losses, tokens), np.array([losses, tokens], float)
        else:
            value = reply_mean_perplexity(losses, tokens)
            columns = np.array([np.divide(losses, tokens), np.ones(len(rows))])
        yield Tally({key: value}, columns.T, exp_mean, gold=tokens)


def labelled(row: Row) -> bool:
    return bool(row.get("strategy") and row.get("predicted_strategy"))


def strategy_tallies(rows: Sequence[Row]) -> Iterator[Tally]:
    """Over the rows that name both strategies, if there are any."""
    places = [place for place, row in enumerate(rows) if labelled(row)]
    if not places:
        return
    keys = "predicted_strategy", "strategy"
    sides = spell_alike(*([rows[place][key] for place in places] for key in keys))
    scores = score_strategies(*sides)
    names = {name: number for number, name in enumerate(scores["confusion_matrix"])}
    predicted, gold = (
        sparse.csr_array(
            (np.ones(len(places)), (places, [names[name] for name in side])),
            shape=(len(rows), len(names)),
        )
        for side in sides
    )
    yield Tally(
        {key: scores[key] for key in _STRATEGY_KEYS},
        sparse.hstack([predicted * gold, predicted, gold]),
        _strategy_scores,
        gold=[label_key(row["strategy"]) if labelled(row) else None for row in rows],
    )


def _strategy_scores(totals: np.ndarray) -> np.ndarray:
    hits, predicted, gold = totals.reshape(3, -1)
    f1 = 2 * hits / np.maximum(predicted + gold, 1)
    sums = np.array([hits.sum(), f1.sum(), f1 @ gold])
    return 100 * sums / [gold.sum(), np.count_nonzero(predicted + gold), gold.sum()]


def has_concepts(row: Row) -> bool:
    return "predicted_concepts" in row and "reference_concepts" in row


def concept_tallies(rows: Sequence[Row]) -> Iterator[Tally]:
    """None for a model without a graph, which has no concepts on either side."""
    if not all(map(has_concepts, rows)):
        return
    predicted = [frozenset(row["predicted_concepts"]) for row in rows]
    gold = [frozenset(row["reference_concepts"]) for row in rows]
    if any(gold) or any(predicted):
        counts = [(len(p & g), len(p), len(g)) for p, g in zip(predicted, gold, strict=True)]
        yield Tally(
            score_concepts(predicted, gold),
            np.array(counts),
            lambda totals: 100 * totals[0] / np.maximum(totals[1:], 1),
            gold=gold,
        )
