"""Writing files so that an interruption leaves the whole of one or none of it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from huggingface_hub import cached_assets_path, constants


def cache_folder(kind: str, name: str = "default") -> Path:
    """Our folder for `kind` in the Hub's asset cache. Raises `OSError` if it cannot be made."""
    try:
        return cached_assets_path("esc_models", kind, name, assets_dir=constants.HF_ASSETS_CACHE)
    except ValueError as error:  # a file stands in its way
        raise NotADirectoryError(str(error)) from error


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Give a path to write a file or folder at; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".incomplete-") as scratch:
        draft = Path(scratch, target.name)
        yield draft
        draft.replace(target)


def is_occupied(folder: Path) -> bool:
    """Whether a new folder there would replace a file, or a folder that holds anything."""
    return folder.exists() and (folder.is_file() or any(folder.iterdir()))


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
