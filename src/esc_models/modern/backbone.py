"""What MODERN takes from a BART checkpoint."""

from collections.abc import Iterable
from dataclasses import fields
from typing import Any

import torch
from huggingface_hub.errors import StrictDataclassError
from transformers import AutoConfig, BartForConditionalGeneration

from esc_models.errors import InputError
from esc_models.modern.configuration import ModernConfig
from esc_models.pretrained.format import Name, reading
from esc_models.pretrained.model import load_whole


def backbone_config(backbone: Name, **settings: Any) -> ModernConfig:
    """The backbone's architecture with `settings`, and none of its task's leftovers."""
    with reading(backbone):
        bart = AutoConfig.from_pretrained(backbone)
        if bart.model_type != "bart":
            raise InputError(f"MODERN's backbone must be a BART model, not {bart.model_type!r}")
    known = {field.name for field in fields(ModernConfig)}
    if unknown := settings.keys() - known - {"attn_implementation"}:
        raise InputError(f"ModernConfig has no setting {min(unknown)!r}")
    inherited = {key: value for key, value in bart.to_dict().items() if key in known}
    try:
        return ModernConfig(**inherited | {"architectures": None, "dtype": None} | settings)
    except StrictDataclassError as error:
        raise InputError(" ".join(str(error).split())) from error


def backbone_weights(backbone: Name, encoders: Iterable[str]) -> dict[str, torch.Tensor]:
    """BART's weights, with its encoder's repeated under each name in `encoders`."""
    with reading(backbone):
        bart = load_whole(
            BartForConditionalGeneration.from_pretrained, backbone, dtype=torch.float32
        )
    weights = bart.state_dict()
    for name in encoders:
        weights |= bart.model.encoder.state_dict(prefix=f"{name}.")
    return weights
