"""What MODERN keeps of a conversation between two replies."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from transformers import DynamicCache

Kept = TypeVar("Kept")


@dataclass(frozen=True)
class _Encoded:
    tokens: Tensor  # [2, length]: ids and blocks
    states: Tensor
    layers: DynamicCache


class ConversationCache:
    """Lets a turn-causal or a chat model read only what is new in a conversation.

    Make one for each conversation and pass it with every request, as `conversation_cache`. It is
    compared with each request, so an edited or another conversation costs time and nothing else.
    Make a new one if the model's weights change.
    """

    def __init__(self) -> None:
        self._by_reader: WeakKeyDictionary[nn.Module, Any] = WeakKeyDictionary()

    def kept_for(self, reader: nn.Module, new: Callable[[], Kept]) -> Kept:
        """What that module keeps here."""
        return self._by_reader.setdefault(reader, new())

    def _recall(
        self, encoder: nn.Module, ids: Tensor, blocks: Tensor
    ) -> tuple[Tensor | None, DynamicCache]:
        """States and keys of the leading blocks that are as before, short of the newest."""
        earlier = self._by_reader.get(encoder)
        if earlier is None or earlier.tokens.device != ids.device:
            return None, DynamicCache()
        length = _shared_length(earlier.tokens, torch.cat([ids, blocks]))
        if not length:
            return None, DynamicCache()
        layers = [(k[:, :, :length], v[:, :, :length]) for k, v, *_ in earlier.layers]
        return earlier.states[:, :length], DynamicCache(layers)

    def _keep(
        self, encoder: nn.Module, ids: Tensor, blocks: Tensor, states: Tensor, layers: DynamicCache
    ) -> None:
        self._by_reader[encoder] = _Encoded(torch.cat([ids, blocks]), states, layers)


def _shared_length(old: Tensor, new: Tensor) -> int:
    """The tokens in those blocks that both begin with, whole, and that are not `new`'s last."""
    overlap = min(old.size(1), new.size(1))
    same = int((old[:, :overlap] == new[:, :overlap]).all(0).cumprod(0).sum())
    differing = torch.cat([old[1, same:], new[1, same:], new[1].amax(0, keepdim=True)])
    return int(((new[1] >= 0) & (new[1] < differing[differing >= 0].min())).sum())
