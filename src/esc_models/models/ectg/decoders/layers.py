"""The small Transformers that ECTG trains from nothing."""

from typing import Any

import torch
from torch import Tensor, nn

from esc_models.models.ectg.configuration import EctgConfig


def concept_width(config: EctgConfig) -> int:
    return config.utterance_encoder["hidden_size"]


def new_encoder(config: EctgConfig, depth: int) -> nn.TransformerEncoder:
    layer = nn.TransformerEncoderLayer(**_shape(config))
    norm = nn.LayerNorm(concept_width(config))
    return nn.TransformerEncoder(layer, depth, norm, enable_nested_tensor=False)


def new_decoder(config: EctgConfig, depth: int) -> nn.TransformerDecoder:
    layer = nn.TransformerDecoderLayer(**_shape(config))
    return nn.TransformerDecoder(layer, depth, nn.LayerNorm(concept_width(config)))


def positions(states: Tensor) -> Tensor:
    """Sinusoids [length, width] for `states` [batch, length, width]."""
    _, length, width = states.shape
    rates = 10_000 ** -(torch.arange(0, width, 2, device=states.device) / width)
    angles = torch.arange(length, device=states.device)[:, None] * rates
    return torch.cat([angles.sin(), angles.cos()], 1)[:, :width].to(states.dtype)


def masked_softmax(scores: Tensor, mask: Tensor) -> Tensor:
    """In float32, over the last dimension. Where nothing is allowed, all is zero."""
    return scores.float().masked_fill(~mask, torch.finfo().min).softmax(-1) * mask


def kept_first(keep: Tensor) -> Tensor:
    """Each row's places [batch, length], those to `keep` first and in their order."""
    return (~keep).to(torch.int8).argsort(dim=1, stable=True)


def compact(ids: Tensor, keep: Tensor) -> Tensor:
    """Move the kept `ids` [batch, length] to the front of their rows, and fill up with -1."""
    return ids.where(keep, -1).gather(1, kept_first(keep))


def _shape(config: EctgConfig) -> dict[str, Any]:
    return {
        "d_model": concept_width(config),
        "nhead": config.concept_heads,
        "dim_feedforward": config.concept_ffn_dim,
        "dropout": config.dropout,
        "batch_first": True,
        "norm_first": True,
    }
