"""One of our checkpoints in a backbone's place: telling it from one, and what it decides."""

from collections.abc import Mapping
from typing import Any

from esc_models.core.errors import InputError
from esc_models.core.format import Name, read_json, reading
from esc_models.core.spec import stored_spec


def is_checkpoint(backbone: Name, config_class: Any, hub: Mapping[str, Any] | None = None) -> bool:
    """Whether `backbone` is a checkpoint or an adapter of this model. Another's is refused."""
    with reading(backbone):
        stored = read_json(backbone, "config.json", hub or {})
        kin = {getattr(parent, "model_type", None) for parent in config_class.__mro__}
        if "format_version" in stored and stored.get("model_type") in kin:
            return True
        found = stored_spec(stored)
        if found and not issubclass(found.model.config_class, config_class):
            own = stored_spec({"model_type": config_class.model_type})
            raise InputError(
                f"a checkpoint of {found.title} cannot start {own.title if own else 'this model'}"
                f"; to fine-tune it, use the recipe {found.name}-finetune"
            )
    return found is not None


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
