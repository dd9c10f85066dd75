"""Concepts as hints: the most telling ones, which the generator reads with their chances.

Most predicted concepts are not in the reply. A generator that has learned from gold ones believes
them all, and one that has learned from noised ones ignores even those that a caller forces. So it
learns from both predicted and gold concepts, and is told how sure each is.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

# A reply has about this many concepts, so P(c) times this is the chance that it holds c.
_CONCEPTS_OF_A_REPLY = 3


class Concepts(NamedTuple):
    """Vertices or tokens, padded with -1, and the chance of each; both [batch, n]."""

    ids: Tensor
    chances: Tensor

    @classmethod
    def sure(cls, ids: Tensor) -> "Concepts":
        return cls(ids, torch.ones_like(ids, dtype=torch.float32))


class Hints(nn.Module):
    """Chooses concepts by P(c) log(P(c) / its usual share), so that stock words fall behind."""

    counts: Tensor

    def __init__(self, vertices: int) -> None:
        super().__init__()
        self.counts = nn.Buffer(torch.zeros(vertices, dtype=torch.float32))

    def count(self, targets: Tensor) -> None:
        """Learn the usual shares from training replies' concepts, [batch, n]."""
        self.counts.index_add_(0, targets.clamp(min=0).flatten(), (targets >= 0).flatten().float())

    def forward(self, distribution: Tensor, most: int) -> Concepts:
        """From P(c) [batch, vertices + 1] of a reply's first concept."""
        chances = distribution[:, :-1]
        shares = (self.counts + 1) / (self.counts + 1).sum()
        telling = torch.xlogy(chances, chances / shares)
        best, ids = telling.topk(min(most, len(shares)))
        chances = (_CONCEPTS_OF_A_REPLY * chances.gather(1, ids)).clamp(max=1)
        rest = 0, most - ids.size(1)
        return Concepts(pad(ids.where(best > 0, -1), rest, value=-1), pad(chances, rest))


def mixed(hints: Concepts, gold: Tensor, share: float, dropout: float) -> Concepts:
    """For training: in a `share` of the rows, one or more `gold` concepts in place of the hints."""
    gold = pad(gold, (0, hints.ids.size(1) - gold.size(1)), value=-1)
    is_cut = torch.rand_like(hints.chances) < dropout
    is_cut[:, 0] = False
    is_given = torch.rand_like(hints.chances[:, :1]) < share
    given = gold.masked_fill(is_cut.cumsum(1) > 0, -1)
    return Concepts(given.where(is_given, hints.ids), hints.chances.masked_fill(is_given, 1))
