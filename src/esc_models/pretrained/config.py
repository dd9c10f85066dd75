"""What our configs add to transformers' own: a format check and the shim."""

from typing import Any, Self

from transformers import PreTrainedConfig

from esc_models.errors import InputError
from esc_models.pretrained.format import InstalledCode, Name, check_format, write_shim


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
        return super().from_dict(config_dict, **kwargs)

    def save_pretrained(self, save_directory: Name, *args: Any, **kwargs: Any) -> None:
        write_shim(save_directory)
        super().save_pretrained(save_directory, *args, **kwargs)
