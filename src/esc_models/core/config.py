"""What our configs add to transformers' own: a format check and the shim."""

from collections.abc import Mapping
from typing import Any, Self

from huggingface_hub.errors import StrictDataclassError
from transformers import PreTrainedConfig

from esc_models.core.errors import InputError
from esc_models.core.format import (
    FORMAT_VERSION,
    SHIM,
    InstalledCode,
    Name,
    check_format,
    write_shim,
)


class VersionedConfig(InstalledCode, PreTrainedConfig):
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


def auto_map(config_class: str, model_class: str) -> dict[str, str]:
    """Where `trust_remote_code` finds a model's classes."""
    models = dict.fromkeys(("AutoModel", "AutoModelForSeq2SeqLM"), f"{SHIM}.{model_class}")
    return {"AutoConfig": f"{SHIM}.{config_class}", **models}


def derived_config(
    config_class: Any, inherited: Mapping[str, Any], settings: Mapping[str, Any]
) -> Any:
    """A config of a checkpoint's fields, less those that describe its files, with `settings`."""
    try:
        return config_class(**{**inherited, "architectures": None, "dtype": None, **settings})
    except StrictDataclassError as error:
        raise InputError(" ".join(str(error).split())) from error
