"""What MODERN takes from a BART checkpoint, or from one of its own."""

from dataclasses import fields
from typing import Any

import torch
from transformers import AutoConfig, BartForConditionalGeneration

from esc_models.core.config import derived_config
from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import DROPOUTS, changed_config, is_checkpoint, stored_config
from esc_models.core.format import Name, reading
from esc_models.core.lora import BART_LINEAR
from esc_models.core.model import load_whole
from esc_models.data.strategies import find_strategy
from esc_models.models.modern.configuration import ModernConfig

# The settings in which a fine-tuned model may differ from its checkpoint.
ADJUSTABLE = (
    *DROPOUTS,
    "strategies",
    "strategy_offsets",
    "strategy_loss_weight",
    "pattern_loss_weight",
    "steering_strength",
    "concept_dropout",
    "strategy_dropout",
    "attn_implementation",
)
_EMBEDDING = "strategy_embedding.weight"
# The weights that have a row for each strategy.
_BY_STRATEGY = ("strategy_predictor.head.2.", "pattern_extractor.head.", "memory.", _EMBEDDING)


def backbone_config(backbone: Name, **settings: Any) -> ModernConfig:
    """The backbone's architecture with `settings`, and none of its task's leftovers."""
    if is_checkpoint(backbone, ModernConfig):
        return _checkpoint_config(backbone, settings)
    with reading(backbone):
        bart = AutoConfig.from_pretrained(backbone)
        if bart.model_type != "bart":
            raise InputError(f"MODERN's backbone must be a BART model, not {bart.model_type!r}")
    known = {field.name for field in fields(ModernConfig)}
    if unknown := settings.keys() - known - {"attn_implementation"}:
        raise InputError(f"ModernConfig has no setting {min(unknown)!r}")
    inherited = {key: value for key, value in bart.to_dict().items() if key in known}
    return derived_config(ModernConfig, inherited, settings)


def extra_encoders(config: ModernConfig) -> list[str]:
    """The names of Enc_s and Enc_r, where they are encoders of their own."""
    if config.shared_encoder:
        return []
    return ["strategy_predictor.encoder"] + ["pattern_extractor.encoder"] * config.use_memory


def backbone_weights(backbone: Name, config: ModernConfig) -> dict[str, torch.Tensor]:
    """BART's weights, with its encoder's repeated for each of the extra encoders."""
    with reading(backbone):
        bart = load_whole(
            BartForConditionalGeneration.from_pretrained, backbone, dtype=torch.float32
        )
    weights = bart.state_dict()
    for name in extra_encoders(config):
        weights |= bart.model.encoder.state_dict(prefix=f"{name}.")
    return weights


def lora_options(config: ModernConfig, alpha: float) -> dict[str, Any]:
    new = ["strategy_predictor.head"]
    if config.use_memory:
        new += ["pattern_extractor.head", "memory", "fusion"]
        new += ["strategy_embedding"] * config.strategy_embedding
    return {
        "target_modules": rf".*\.layers\.\d+{BART_LINEAR}",
        "modules_to_save": new,
        # These learn from one noisy label a reply, so they take smaller steps.
        "alpha_pattern": {rf"{name}\..*": alpha / 4 for name in extra_encoders(config)},
    }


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


def _checkpoint_config(checkpoint: Name, settings: dict[str, Any]) -> ModernConfig:
    config = stored_config(checkpoint, ModernConfig)
    if config.strategy_offsets and "strategies" in settings:
        places = (find_strategy(name, config.strategies) for name in settings["strategies"])
        offsets = [0.0 if place is None else config.strategy_offsets[place] for place in places]
        settings = {"strategy_offsets": offsets or None} | settings
    return changed_config(checkpoint, config, settings, ADJUSTABLE)
