"""Dist-n by the jackknife.

A dialogue that is drawn twice adds n-grams and no distinct ones, so nearly every bootstrap
resample would score far below the corpus itself. Leaving out one dialogue at a time repeats none.
"""

from collections.abc import Sequence

import numpy as np

from esc_models.evaluation.comparison.dialogues import Dialogues
from esc_models.evaluation.comparison.uncertainty import Estimate
from esc_models.evaluation.metrics.text import distinct_share
from esc_models.evaluation.metrics.words import Ngram, Words, count_ngrams

_SEVERAL = -1


def estimate_distinct(predictions: Sequence[Words], order: int, dialogues: Dialogues) -> Estimate:
    owners: dict[Ngram, int] = {}
    sizes = np.zeros(dialogues.count)
    for words, dialogue in zip(predictions, dialogues.numbers.tolist(), strict=True):
        ngrams = count_ngrams(words, order)
        sizes[dialogue] += ngrams.total()
        for ngram in ngrams:
            if owners.setdefault(ngram, dialogue) != dialogue:
                owners[ngram] = _SEVERAL
    sole = np.array([owner for owner in owners.values() if owner != _SEVERAL], dtype=int)
    distinct = len(owners) - np.bincount(sole, minlength=dialogues.count)
    left_out = 100 * distinct / np.maximum(sizes.sum() - sizes, 1)
    return Estimate(100 * distinct_share(predictions, order), left_out, jackknife=True)
