"""The report's tables of counts, each cut to a size that does not depend on the corpus."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

CONFUSED_STRATEGIES = 12
REPEATED_REPLIES = 10


@dataclass(frozen=True)
class Confusion:
    """`counts[gold][predicted]`. Any `pooled` strategies share one more row and column."""

    names: list[str]
    pooled: int
    counts: list[list[int]]


@dataclass(frozen=True)
class Repeats:
    distinct: int
    commonest: list[tuple[str, int]]


def shorten_confusion(matrix: Mapping[str, Mapping[str, int]]) -> Confusion:
    """Of the strategies that occur most as gold and as predictions together, in that order."""
    uses = Counter(
        {
            name: sum(matrix[name].values()) + sum(r[name] for r in matrix.values())
            for name in matrix
        }
    )
    names = [name for name, _ in uses.most_common(CONFUSED_STRATEGIES)]
    places = {name: place for place, name in enumerate(names)}
    pooled = len(matrix) - len(names)
    size = len(names) + bool(pooled)
    counts = [[0] * size for _ in range(size)]
    for gold, row in matrix.items():
        for predicted, count in row.items():
            counts[places.get(gold, -1)][places.get(predicted, -1)] += count
    return Confusion(names, pooled, counts)


def count_repeats(texts: Sequence[str]) -> Repeats:
    counts = Counter(texts)
    return Repeats(len(counts), [(t, n) for t, n in counts.most_common(REPEATED_REPLIES) if n > 1])
