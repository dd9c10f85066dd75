"""The turn-causal form's attention: it skips masked tiles, and lets replies share their keys."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, AttentionMaskInterface
from transformers.integrations.sdpa_attention import sdpa_attention_forward
from transformers.masking_utils import sdpa_mask

from esc_models.core.hardware import attention_dropout

TILED = "esc_tiled"

_TILE_QUERIES = 128
_KEY_STEP = 32
_MANY_QUERIES = 32


class Tile(NamedTuple):
    """A run of queries: the keys that any of them sees, and the additive mask over those."""

    keys: slice
    bias: Tensor


def additive(visible: Tensor, dtype: torch.dtype) -> Tensor:
    """[batch, queries, keys] of bool -> [batch, 1, queries, keys] of 0 and -inf."""
    bias = torch.zeros_like(visible, dtype=dtype)
    return bias.masked_fill_(~visible, -torch.inf)[:, None]


def tiles(bias: Tensor) -> list[Tile]:
    """Cut an additive mask [batch, heads or 1, queries, keys] along its queries.

    The CPU's kernel works through masked keys as through any others. A GPU gets one tile, since
    finding the seen keys would make the host wait for it.
    """
    if not bias.is_cpu or bias.size(2) <= _TILE_QUERIES:
        return [Tile(slice(None), bias)]
    cut = []
    for part in bias.split(_TILE_QUERIES, 2):
        seen = part[:, 0].amax((0, 1)).isfinite().nonzero()
        first, last = int(seen[0]) // _KEY_STEP, int(seen[-1]) // _KEY_STEP
        keys = slice(first * _KEY_STEP, (last + 1) * _KEY_STEP)
        cut.append(Tile(keys, part[..., keys].contiguous()))
    return cut


def tiled_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: Any, **options: Any
) -> tuple[Tensor, None]:
    """Transformers' SDPA for each tile. Tensors are [batch, heads, length, width].

    Where there are more rows of queries than of keys, consecutive rows read the same keys, and
    the tiles count those rows' queries as one sequence.
    """
    options["dropout"] = attention_dropout(options.get("dropout", 0.0), query, key, value)
    if not isinstance(mask, list):
        return sdpa_attention_forward(module, query, key, value, mask, **options)
    _, heads, _, width = query.shape
    query = query.transpose(1, 2).reshape(len(key), -1, heads, width).transpose(1, 2)
    attend = sdpa_attention_forward
    if query.is_cpu and query.size(2) >= _MANY_QUERIES:
        attend, key, value = _unfused_attention, key.contiguous(), value.contiguous()
    attended = [
        attend(module, part, key[:, :, keys], value[:, :, keys], bias, **options)[0]
        for part, (keys, bias) in zip(
            query.split([tile.bias.size(2) for tile in mask], 2), mask, strict=True
        )
    ]
    return torch.cat(attended, 1) if len(attended) > 1 else attended[0], None


def _unfused_attention(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    bias: Tensor,
    scaling: float,
    dropout: float = 0.0,
    **_: Any,
) -> tuple[Tensor, None]:
    """For a tile on a CPU, two plain products beat the fused kernel: in bf16, by half."""
    weights = ((query * scaling).contiguous() @ key.mT).add_(bias).softmax(-1)
    return (nn.functional.dropout(weights, dropout) @ value).transpose(1, 2), None


AttentionInterface.register(TILED, tiled_attention)
AttentionMaskInterface.register(TILED, sdpa_mask)
