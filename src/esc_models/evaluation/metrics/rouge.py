"""ROUGE-L (Lin, 2004): an F-measure of the longest common subsequence."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from esc_models.evaluation.metrics.words import Words

BETA = 1.2


def rouge_l_scores(predictions: Sequence[Words], references: Sequence[Words]) -> np.ndarray:
    """[examples], from 0 to 1. The corpus score is their mean."""
    return np.array([_f_measure(*pair) for pair in zip(predictions, references, strict=True)])


def _f_measure(prediction: Words, reference: Words) -> float:
    if not prediction and not reference:
        return 1.0
    common = _common_subsequence_length(prediction, reference)
    return (1 + BETA**2) * common / (len(prediction) + BETA**2 * len(reference))


def _common_subsequence_length(first: Words, second: Words) -> int:
    """Bit-parallel (Crochemore et al., 2001): one integer holds a row of the usual table.

    A bit is 0 where the row steps up by one.
    """
    positions: defaultdict[str, int] = defaultdict(int)
    for index, word in enumerate(first):
        positions[word] |= 1 << index
    row = ones = (1 << len(first)) - 1
    for word in second:
        matches = row & positions[word]
        row = ((row + matches) | (row - matches)) & ones
    return len(first) - row.bit_count()
