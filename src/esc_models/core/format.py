"""The checkpoint format: its version, its shim, and what to say when a checkpoint is unreadable."""

import json
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers.utils import cached_file

from esc_models.core.errors import InputError

FORMAT_VERSION = 2
SHIM = "modeling_esc"

_HUB_OPTIONS = (
    "cache_dir",
    "force_download",
    "local_files_only",
    "token",
    "revision",
    "subfolder",
)

Name = str | os.PathLike[str]
Hub = Mapping[str, Any]


def check_format(settings: Mapping[str, Any]) -> None:
    version = settings.get("format_version", FORMAT_VERSION)
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"the checkpoint has format {version!r}, and this release reads formats 1 to "
            f"{FORMAT_VERSION}; for a newer one, upgrade esc-models"
        )


def write_shim(folder: Name) -> None:
    """Write the file that `auto_map` names, through which `trust_remote_code` finds the package."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    Path(folder, f"{SHIM}.py").write_text("from esc_models import *  # noqa: F403\n", "utf-8")


class InstalledCode:
    """Keeps transformers from copying our source into checkpoints; the shim stands in for it."""

    @classmethod
    def register_for_auto_class(cls, auto_class: object = None) -> None:
        pass


def lasting_name(name: Name) -> str:
    """A Hub name, or a folder's path that holds from any working directory."""
    return str(Path(name).resolve() if Path(name).is_dir() else name)


def hub_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those arguments of `from_pretrained` that say where its files are."""
    return {key: options[key] for key in _HUB_OPTIONS if options.get(key) is not None}


def elsewhere(hub: Hub) -> dict[str, Any]:
    """Those that hold for the other repositories too, on which a checkpoint rests."""
    return {key: value for key, value in hub.items() if key not in ("revision", "subfolder")}


def find_file(name: Name, file: str, hub: Hub) -> Path | None:
    found = cached_file(name, file, _raise_exceptions_for_missing_entries=False, **hub)
    return Path(found) if found else None


def require_file(name: Name, file: str, hub: Hub) -> Path:
    found = find_file(name, file, hub)
    if found is None:
        raise InputError(f"{file} is missing, so this is not a whole checkpoint")
    return found


def read_json(name: Name, file: str, hub: Hub) -> dict[str, Any]:
    try:
        return {**json.loads(require_file(name, file, hub).read_bytes())}
    except (json.JSONDecodeError, UnicodeDecodeError, TypeError) as error:
        raise InputError(f"{file} is cut off or damaged ({error})") from error


@contextmanager
def reading(name: Name) -> Iterator[None]:
    """Turn the many ways in which loading `name` can fail into one line that starts with it."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    except SafetensorError as error:
        raise InputError(f"{name}: the weights are cut off or damaged ({error})") from error
    except (OSError, ValueError, KeyError, TypeError, StrictDataclassError) as error:
        cause = " ".join(str(error).split())
        if isinstance(error, OSError) and not Path(name).is_dir():
            cause = f"no such folder, and the Hub did not give it ({cause.partition('. ')[0]})"
        raise InputError(f"{name}: cannot be loaded: {cause:.300}") from error
