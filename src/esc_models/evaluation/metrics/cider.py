"""CIDEr (Vedantam et al., 2015), with the clipping and length penalty of its CIDEr-D form."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from esc_models.evaluation.metrics.words import Ngram, Words, count_ngrams

SIGMA = 6.0


def cider_scores(predictions: Sequence[Words], references: Sequence[Words]) -> np.ndarray:
    """[examples], from 0 to 10, with weights from all references. The corpus score is the mean."""
    similarities = [list(_similarities(predictions, references, n)) for n in range(1, 5)]
    gaps = np.array([len(p) - len(r) for p, r in zip(predictions, references, strict=True)])
    return 10 * np.mean(similarities, axis=0) * np.exp(-((gaps / SIGMA) ** 2) / 2)


def _similarities(
    predictions: Sequence[Words], references: Sequence[Words], order: int
) -> Iterator[float]:
    """Each example's clipped cosine between tf-idf vectors of n-grams."""
    documents = Counter(ngram for words in references for ngram in count_ngrams(words, order))

    def tf_idf(words: Words) -> dict[Ngram, float]:
        return {
            ngram: count * math.log(len(references) / documents.get(ngram, 1))
            for ngram, count in count_ngrams(words, order).items()
        }

    for predicted, wanted in zip(map(tf_idf, predictions), map(tf_idf, references), strict=True):
        overlap = sum(min(predicted.get(ngram, 0), w) * w for ngram, w in wanted.items())
        norms = math.hypot(*predicted.values()) * math.hypot(*wanted.values())
        yield overlap / norms if norms else 0.0
