"""Corpus BLEU (Papineni et al., 2002), from counts that add up over examples."""

from collections.abc import Sequence

import numpy as np

from esc_models.evaluation.metrics.words import Words, count_ngrams

ORDERS = (1, 2, 3, 4)


def bleu_statistics(predictions: Sequence[Words], references: Sequence[Words]) -> np.ndarray:
    """[examples, 9]: matched 1- to 4-grams, predicted 1- to 4-grams, and reference length."""
    rows = []
    for prediction, reference in zip(predictions, references, strict=True):
        counts = [(count_ngrams(prediction, n), count_ngrams(reference, n)) for n in ORDERS]
        matched = [(predicted & wanted).total() for predicted, wanted in counts]
        rows.append([*matched, *(predicted.total() for predicted, _ in counts), len(reference)])
    return np.array(rows)


def corpus_bleu(statistics: np.ndarray) -> np.ndarray:
    """BLEU-1 to 4, from 0 to 1, of any selection of rows of `bleu_statistics`."""
    totals = statistics.sum(axis=0)
    matched, predicted, reference_length = totals[:4], totals[4:8], totals[8]
    geometric_means = np.cumprod(_ratio(matched, predicted)) ** np.divide(1, ORDERS)
    brevity_penalty = np.exp(min(0, 1 - 1 / _ratio(predicted[0], reference_length)))
    return brevity_penalty * geometric_means


def _ratio(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    # pycocoevalcap's guards against zero, which show in the score of a corpus without 4-grams.
    return (part + 1e-15) / (whole + 1e-9)
