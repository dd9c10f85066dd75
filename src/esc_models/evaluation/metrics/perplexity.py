"""Perplexity from each reply's summed negative log-likelihood, in nats, and its token count."""

from collections.abc import Sequence

import numpy as np

from esc_models.core.errors import InputError
from esc_models.evaluation.metrics.pairs import check_paired

Numbers = Sequence[float] | np.ndarray


def perplexity(losses: Numbers, lengths: Numbers) -> float:
    """exp of the mean loss per token."""
    _check(losses, lengths)
    return _exp(np.sum(losses, dtype=float) / np.sum(lengths))


def reply_mean_perplexity(losses: Numbers, lengths: Numbers) -> float:
    """exp of the mean of each reply's mean loss, in which a short reply counts as a long one."""
    _check(losses, lengths)
    return _exp(np.divide(losses, lengths, dtype=float).mean())


def _check(losses: Numbers, lengths: Numbers) -> None:
    check_paired(losses=losses, lengths=lengths)
    for number, length in enumerate(lengths, 1):
        if length < 1:
            raise InputError(f"reply {number}: {length} tokens; count at least the end token")


def _exp(loss: float) -> float:
    # A model that has diverged scores infinity.
    with np.errstate(over="ignore"):
        return float(np.exp(loss))
