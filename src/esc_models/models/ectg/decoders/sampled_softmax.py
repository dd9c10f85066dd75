"""A training step's softmax over a sample of the vocabulary, which a CPU can afford."""

from math import log

import torch
from torch import Tensor


def sampled_logits(
    states: Tensor, embeddings: Tensor, needed: Tensor, one_in: int
) -> tuple[Tensor, Tensor]:
    """Logits [states, sample] whose exponentials sum, in expectation, to the whole vocabulary's.

    The `needed` ids and the vocabulary's first, commonest part are always in the sample; each
    token drawn from the rest stands for `one_in`. Also gives each id's column in the sample.
    """
    sure = torch.arange(len(embeddings), device=states.device) * one_in < len(embeddings)
    sure[needed.clamp(min=0)] = True
    kept = sure | (torch.rand(len(sure), device=states.device) * one_in < 1)
    weights = (~sure[kept] * log(one_in)).to(states.dtype)
    return torch.nn.functional.linear(states, embeddings[kept], weights), kept.cumsum(0) - 1
