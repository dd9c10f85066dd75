"""One of our checkpoints in a backbone's place: telling it from one, and what it decides."""

from collections.abc import Collection, Mapping
from typing import Any

from esc_models.core.config import derived_config
from esc_models.core.errors import InputError
from esc_models.core.format import Name, read_json, reading

DROPOUTS = ("dropout", "attention_dropout", "activation_dropout")

TITLES = {"esc_modern": "MODERN", "esc_ectg": "ECTG"}


def is_checkpoint(backbone: Name, config_class: Any) -> bool:
    """Whether `backbone` is a checkpoint or an adapter of this model. The other's is refused."""
    with reading(backbone):
        found = read_json(backbone, "config.json", {}).get("model_type")
        if found in TITLES and found != config_class.model_type:
            raise InputError(
                f"a checkpoint of {TITLES[found]} cannot start {TITLES[config_class.model_type]}"
                f"; to fine-tune it, use the recipe {TITLES[found].lower()}-finetune"
            )
    return found in TITLES


def check_agrees(checkpoint: Name, stored: Mapping[str, Any], asked: Mapping[str, Any]) -> None:
    """Refuse a setting that the checkpoint has decided otherwise."""
    for name, value in asked.items():
        if name not in stored:
            raise InputError(f"{checkpoint}: has no setting {name!r}")
        if value != stored[name]:
            raise InputError(
                f"{checkpoint}: was trained with {name}={stored[name]!r:.80}, which fine-tuning "
                f"keeps; leave out {name}={value!r:.80}, or start from a plain backbone"
            )


def stored_config(checkpoint: Name, config_class: Any) -> Any:
    with reading(checkpoint):
        return config_class.from_dict(read_json(checkpoint, "config.json", {}))


def changed_config(
    checkpoint: Name, config: Any, settings: Mapping[str, Any], adjustable: Collection[str]
) -> Any:
    """A copy of the checkpoint's `config` with `settings`, of which `adjustable` may differ."""
    stored = config.to_dict()
    check_agrees(checkpoint, stored, {n: v for n, v in settings.items() if n not in adjustable})
    return derived_config(type(config), stored, settings)
