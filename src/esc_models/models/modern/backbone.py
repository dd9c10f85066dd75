"""What MODERN takes from a BART checkpoint, or from one of its own."""

from typing import Any

import torch
from transformers import BartForConditionalGeneration

from esc_models.core.format import Hub, Name, reading
from esc_models.core.weights import load_whole
from esc_models.data.strategies import find_strategy
from esc_models.models.modern.configuration import ModernConfig

_EMBEDDING = "strategy_embedding.weight"
# The weights that have a row for each strategy.
_BY_STRATEGY = (
    "memory.predictor.head.2.",
    "memory.extractor.head.",
    "memory.patterns",
    "memory.filled",
    _EMBEDDING,
)


def extra_encoders(config: ModernConfig) -> list[str]:
    """The names of Enc_s and Enc_r, where they are encoders of their own."""
    if config.shared_encoder:
        return []
    return ["memory.predictor.encoder"] + ["memory.extractor.encoder"] * config.use_memory


def backbone_weights(backbone: Name, config: ModernConfig, hub: Hub) -> dict[str, torch.Tensor]:
    """BART's weights, with its encoder's repeated for each of the extra encoders."""
    with reading(backbone):
        bart = load_whole(
            BartForConditionalGeneration.from_pretrained, backbone, dtype=torch.float32, **hub
        )
    weights = bart.state_dict()
    for name in extra_encoders(config):
        weights |= bart.model.encoder.state_dict(prefix=f"{name}.")
    return weights


def carry_over(earlier_model: Any, model: Any) -> dict[str, torch.Tensor]:
    """The earlier model's weights, with rows for `model`'s strategies: kept by name, or new."""
    earlier, earlier_names = earlier_model.state_dict(), earlier_model.config.strategies
    fresh, names = model.state_dict(), model.config.strategies
    weights = dict(earlier)
    if names == earlier_names:
        return weights
    places = [find_strategy(name, earlier_names) for name in names]
    kept = {row: place for row, place in enumerate(places) if place is not None}
    for key in earlier.keys() & fresh.keys():
        if key.startswith(_BY_STRATEGY) and earlier[key].shape[1:] == fresh[key].shape[1:]:
            weights[key] = fresh[key].clone()
            if key == _EMBEDDING:
                # Steering pushes away from the mean, so any other start would already steer.
                weights[key][:] = earlier[key][list(kept.values()) or slice(None)].mean(0)
            weights[key][list(kept)] = earlier[key][list(kept.values())]
    return weights
