"""Prompts that the backbone has read, from which a reply or a longer prompt goes on."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad
from transformers import DynamicCache
from transformers.cache_utils import DynamicLayer, DynamicSlidingWindowLayer

from esc_models.models.modern.losses import gold_or_predicted

Layers = Sequence[tuple[Tensor, Tensor]]


class Prompt(NamedTuple):
    """One reply's, unpadded. All but `ids` are [turns], and the last turn is the one to write."""

    ids: Tensor
    places: Tensor
    strategies: Tensor


class Recalled(NamedTuple):
    """What the memory made of each of some turns. `predicted` is its free choice."""

    context: Tensor
    logits: Tensor
    predicted: Tensor
    strategy_ids: Tensor
    soft: Tensor

    def first(self, turns: int) -> "Recalled":
        return Recalled(*(part[:turns] for part in self))

    def then(self, later: "Recalled") -> "Recalled":
        return Recalled(*map(torch.cat, zip(self, later, strict=True)))


@dataclass(frozen=True, eq=False)
class Prefix:
    """A prompt as it was read. `layers` are the keys and values of `ids`, which may go further."""

    prompt: Prompt
    recalled: Recalled
    ids: Tensor
    layers: Layers

    def shared_with(self, new: Prompt) -> tuple[int, int]:
        """The tokens and the turns that hold for `new` too. Its last turn never does."""
        old, used = self.prompt.places, self.recalled.strategy_ids
        tokens, turns = _equal_start(self.ids, new.ids), min(len(old), len(new.places) - 1)
        wanted = gold_or_predicted(new.strategies[:turns], self.recalled.predicted[:turns])
        turns = min(_equal_start(old, new.places[:turns]), _equal_start(used, wanted))
        turns = min(turns, int((old < tokens).sum()))
        first_unshared = int(torch.cat([old[turns:], new.places[turns:]]).min())
        return max(min(tokens, first_unshared + 1 - self.recalled.soft.size(1)), 0), turns

    def followed_by(self, reply: Tensor, cache: DynamicCache, row: int, end: int) -> Self:
        """With its reply, from a batch's `cache` in which the prompts end at column `end`."""
        start = end - len(self.prompt.ids)
        ids = torch.cat([self.prompt.ids, reply])[: cache.get_seq_length() - start]
        own = slice(row, row + 1), slice(None), slice(start, start + len(ids))
        return replace(self, ids=ids, layers=[(k[own], v[own]) for k, v, _ in cache])


class Shelf:
    """The prefixes of as many conversations as have come in one batch."""

    def __init__(self) -> None:
        self._prefixes: list[Prefix] = []
        self._room = 1

    def make_room(self, conversations: int) -> None:
        self._room = max(self._room, conversations)

    def best_for(self, prompt: Prompt) -> tuple[Prefix | None, int, int]:
        """That which shares the most with it, then how many tokens and turns."""
        near = (p for p in self._prefixes if p.ids.device == prompt.ids.device)
        found = ((prefix, *prefix.shared_with(prompt)) for prefix in near)
        return max(found, key=lambda match: match[1], default=(None, 0, 0))

    def put(self, new: Prefix) -> None:
        """In place of any that it goes on from."""
        others = [
            prefix
            for prefix in self._prefixes
            if _equal_start(prefix.prompt.ids, new.ids) < len(prefix.prompt.ids)
        ]
        self._prefixes = [*others, new][-self._room :]


def can_be_cut(config: Any) -> bool:
    """Whether a backbone keeps only keys and values. A recurrent state cannot be wound back."""
    kinds = {type(layer) for layer in DynamicCache(config=config).layers}
    return kinds <= {DynamicLayer, DynamicSlidingWindowLayer}


def cut_cache(layers: Layers, tokens: int) -> DynamicCache:
    """It keeps all its keys even where attention slides, so that it can be cut again."""
    if not (layers and tokens):
        return DynamicCache()
    return DynamicCache((k[:, :, :tokens], v[:, :, :tokens]) for k, v in layers)


def joined_cache(prefixes: Sequence[Prefix], width: int, spared: int) -> DynamicCache:
    """Of the prompts padded on the left to `width`, short of their last `spared` tokens."""
    lengths = [len(prefix.prompt.ids) for prefix in prefixes]

    def joined(parts: Sequence[Tensor]) -> Tensor:
        rows = zip(parts, lengths, strict=True)
        return torch.cat([pad(p[:, :, :n], (0, 0, width - n, 0)) for p, n in rows])[:, :, :-spared]

    by_layer = zip(*(prefix.layers for prefix in prefixes), strict=True)
    return DynamicCache(tuple(map(joined, zip(*layer, strict=True))) for layer in by_layer)


def _equal_start(first: Tensor, second: Tensor) -> int:
    length = min(len(first), len(second))
    return int((first[:length] == second[:length]).cumprod(0).sum())
