"""BERT's and BART's layers on a batch's real tokens alone, which only attention pads again.

In a random batch of EmpatheticDialogues more than half of the places are padding.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface, BertModel
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from esc_models.core.hardware import attention_dropout

UNPADDED = "esc_unpadded"


class Layout:
    """Where the real tokens of a batch lie. `mask` is [batch, length], and may have holes."""

    def __init__(self, mask: Tensor) -> None:
        self.mask = mask.bool()
        self._places = self.mask.flatten().nonzero()[:, 0]
        self.rows, self.columns = self._places // mask.size(1), self._places % mask.size(1)

    def pack(self, padded: Tensor) -> Tensor:
        """[batch, length, ...] -> [tokens, ...]."""
        return padded.flatten(0, 1).index_select(0, self._places)

    def pad(self, packed: Tensor) -> Tensor:
        """[tokens, ...] -> [batch, length, ...], with zeros."""
        padded = packed.new_zeros(self.mask.numel(), *packed.shape[1:])
        return padded.index_copy_(0, self._places, packed).unflatten(0, self.mask.shape)

    @property
    def positions(self) -> Tensor:
        return self.pack(self.mask.cumsum(1) - 1)


class _View(NamedTuple):
    """Stands in for a mask. `visible` is [batch, 1, queries or 1, keys]."""

    queries: Layout
    keys: Layout
    visible: Tensor


def encode(encoder: Any, ids: Tensor, layout: Layout) -> Tensor:
    """A `BertModel`'s or a `BartEncoder`'s last states, [batch, length, width]."""
    if isinstance(encoder, BertModel):
        states = encoder.embeddings(layout.pack(ids)[None], position_ids=layout.positions[None])
        layers = encoder.encoder.layer
    else:
        states, layers = _embed(encoder, ids, layout), encoder.layers
    view = _View(layout, layout, layout.mask[:, None, None])
    for layer in layers:
        states = layer(states, view)
    return layout.pad(states[0])


def decode(decoder: Any, ids: Tensor, layout: Layout, source: Tensor, read: Layout) -> Tensor:
    """A `BartDecoder`'s last states, [tokens, width]. `read` is the layout of `source`."""
    causal = layout.mask.new_ones(1, 1, ids.size(1), ids.size(1)).tril()
    own = _View(layout, layout, causal)
    cross = _View(layout, read, read.mask[:, None, None])
    states, source = _embed(decoder, ids, layout), read.pack(source)[None]
    for layer in decoder.layers:
        states = layer(states, own, source, encoder_attention_mask=cross)
    return states[0]


def _embed(stack: Any, ids: Tensor, layout: Layout) -> Tensor:
    tokens = layout.pack(ids)[None]
    states = stack.embed_tokens(tokens) + stack.embed_positions(tokens, 0, layout.positions)
    return nn.functional.dropout(stack.layernorm_embedding(states), stack.dropout, stack.training)


def _attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Tensors are [1, heads, tokens, width] with a `_View`, and as for SDPA with a mask."""
    options["dropout"] = attention_dropout(options["dropout"], query, key, value)
    if not isinstance(mask, _View):
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    query, key, value = (
        layout.pad(packed[0].transpose(0, 1)).transpose(1, 2)
        for layout, packed in ((mask.queries, query), (mask.keys, key), (mask.keys, value))
    )
    dtype = value.dtype
    # On short rows a CPU's bf16 kernel is the slower one, and several times so in its backward.
    query, key, value = (part.float() if part.is_cpu else part for part in (query, key, value))
    with torch.autocast("cpu", enabled=False):
        attended = torch.nn.functional.scaled_dot_product_attention(
            query, key, value, mask.visible, options["dropout"], scale=options["scaling"]
        )
    return mask.queries.pack(attended.transpose(1, 2))[None].to(dtype), None


AttentionInterface.register(UNPADDED, _attention)
AttentionMaskInterface.register(UNPADDED, sdpa_mask)
