"""What our configs add to transformers' own: a format check, the shim, and `from_backbone`."""

from collections.abc import Collection, Mapping
from dataclasses import fields
from typing import Any, ClassVar, Self

from huggingface_hub.errors import StrictDataclassError
from transformers import AutoConfig, PreTrainedConfig

from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import check_agrees, is_checkpoint
from esc_models.core.format import (
    FORMAT_VERSION,
    SHIM,
    InstalledCode,
    Name,
    check_format,
    read_json,
    reading,
    write_shim,
)


class VersionedConfig(InstalledCode, PreTrainedConfig):
    """Derive a model's from this, and then from its backbone's.

    Args:
        tokenizer_digest: Of the vocabulary that it reads, so that no other is taken for it.
    """

    # The model types that may be its backbone. With none, any may.
    backbone_types: ClassVar[Collection[str]] = ("bart",)
    # The settings in which a fine-tuned model may differ from its checkpoint.
    adjustable: ClassVar[Collection[str]] = ("dropout", "attention_dropout", "activation_dropout")

    format_version: int = FORMAT_VERSION
    tokenizer_digest: str | None = None

    @classmethod
    def from_backbone(cls, backbone: Name, **settings: Any) -> Self:
        """A plain backbone's architecture with `settings`, or a checkpoint's config with them."""
        if unknown := settings.keys() - cls.field_names() - {"attn_implementation"}:
            raise InputError(f"{cls.__name__} has no setting {min(unknown)!r}")
        if is_checkpoint(backbone, cls):
            with reading(backbone):
                stored = read_json(backbone, "config.json", {})
                earlier = cls.from_dict(stored | {"model_type": cls.model_type})
            # A subclass's own settings are not the checkpoint's to decide.
            fixed = {n: v for n, v in settings.items() if n in stored and n not in cls.adjustable}
            check_agrees(backbone, earlier.to_dict(), fixed)
            values = earlier.to_dict() | earlier._adjusted(settings)
        else:
            values = cls._inherited(backbone, read_config(backbone, *cls.backbone_types), settings)
        try:
            return cls(**{**values, "architectures": None, "dtype": None, **settings})
        except StrictDataclassError as error:
            raise InputError(" ".join(str(error).split())) from error

    @classmethod
    def field_names(cls) -> set[str]:
        return {field.name for field in fields(cls)}

    @classmethod
    def _inherited(cls, name: Name, plain: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
        """What it takes from a `plain` backbone's config, and none of that task's leftovers."""
        known = cls.field_names()
        return {key: value for key, value in plain.to_dict().items() if key in known}

    def _adjusted(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        """Its other fields that change when it is fine-tuned with `settings`."""
        return {}

    @classmethod
    def from_dict(cls, config_dict: dict[str, Any], **kwargs: Any) -> Self:
        found = config_dict.get("model_type")
        if found != cls.model_type:
            raise InputError(
                f"the model type is {found!r}, not {cls.model_type!r}; "
                "to start a new model from a backbone, use from_backbone"
            )
        check_format(config_dict)
        # Whatever is saved from it will be in today's format.
        return super().from_dict(config_dict | {"format_version": FORMAT_VERSION}, **kwargs)

    def save_pretrained(self, save_directory: Name, *args: Any, **kwargs: Any) -> None:
        write_shim(save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)


def read_config(name: Name, *kinds: str) -> PreTrainedConfig:
    with reading(name):
        config = AutoConfig.from_pretrained(name)
        if kinds and config.model_type not in kinds:
            wanted = " or ".join(kind.upper() for kind in kinds)
            raise InputError(f"this backbone must be a {wanted} model, not {config.model_type!r}")
    return config


def auto_map(config_class: str, model_class: str, task: str = "Seq2SeqLM") -> dict[str, str]:
    """Where `trust_remote_code` finds a model's classes."""
    models = dict.fromkeys(("AutoModel", f"AutoModelFor{task}"), f"{SHIM}.{model_class}")
    return {"AutoConfig": f"{SHIM}.{config_class}", **models}
