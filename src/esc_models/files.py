"""Writing files so that an interruption leaves the whole of one or none of it."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """Give a path to write a file or folder at; it becomes `target` if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=target.parent, prefix=".incomplete-") as scratch:
        draft = Path(scratch, target.name)
        yield draft
        draft.replace(target)


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
