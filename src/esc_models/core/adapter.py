"""An adapter's files: peft's weights, and its settings with the digests of its base."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from peft import PeftConfig
from peft.utils import CONFIG_NAME as PEFT_SETTINGS_FILE

from esc_models.core.digests import Digests
from esc_models.core.format import Name, find_file, read_json

WEIGHTS_FILE = "adapter_model.safetensors"
# A Hub repository with a file of peft's name sends `AutoModel` and `pipeline` to the base's
# config, and so to plain BART. Format 1 has that name.
SETTINGS_FILE = "lora_config.json"

_DIGESTS = "base_digests"


def read_settings(name: Name, hub: Mapping[str, Any]) -> tuple[PeftConfig, Digests]:
    """An adapter of format 1 has no digests."""
    is_old = not find_file(name, SETTINGS_FILE, hub) and find_file(name, PEFT_SETTINGS_FILE, hub)
    settings = read_json(name, PEFT_SETTINGS_FILE if is_old else SETTINGS_FILE, hub)
    digests = {**settings.pop(_DIGESTS, {})}
    return PeftConfig.from_peft_type(**settings), digests


def replace_peft_settings(folder: Name, digests: Digests) -> None:
    """Turn the settings that peft has saved in `folder` into ours."""
    settings = read_json(folder, PEFT_SETTINGS_FILE, {}) | {_DIGESTS: dict(digests)}
    text = json.dumps(settings, indent=2, sort_keys=True)
    Path(folder, SETTINGS_FILE).write_text(text + "\n", "utf-8")
    Path(folder, PEFT_SETTINGS_FILE).unlink()
