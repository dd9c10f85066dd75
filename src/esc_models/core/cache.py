"""What is slow to make or fetch, kept under a name that stands for all that goes into it."""

import hashlib
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from tqdm.auto import tqdm

from esc_models.core.errors import InputError
from esc_models.core.files import cache_folder, staged
from esc_models.core.memo import Memo
from esc_models.version import __version__

Content = TypeVar("Content")

_ITEMS_AT_ONCE = 4096

# A run asks for each stage twice, and an ablation's runs share a process.
_PRIVATE: Memo[tuple[str, str], str] = Memo(max_bytes=256 * 2**20)


def read_cached(
    path: Path, write: Callable[[Path], object], read: Callable[[Path], Content]
) -> Content:
    """`read(path)`. `write` first makes the file if it is not there, or if `read` refuses it."""
    if path.exists():
        with suppress(InputError):
            return read(path)
    with staged(path) as draft:
        write(draft)
    return read(path)


def cached_file(folder: Path, inputs: object, write: Callable[[Path], object]) -> Path:
    """The folder's file for `inputs`, which JSON can spell. `write` makes it if it is not there."""
    return read_cached(folder / _key(inputs), write, Path)


def cached(stage: str, inputs: object, work: Callable[[], object], public: bool) -> Any:
    """`work()` as JSON keeps it: on disk for a `public` corpus, and else in this process alone."""

    def write(path: Path) -> None:
        path.write_text(json.dumps(work()), "utf-8")

    if public:
        return json.loads(cached_file(cache_folder(stage), inputs, write).read_bytes())
    [result] = _PRIVATE([(stage, _key(inputs))], lambda _: [json.dumps(work())])
    return json.loads(result)


def cached_map(
    stage: str,
    settings: object,
    work: Callable[[Any], Sequence[Any]],
    items: Sequence[Any],
    public: bool,
) -> list[Any]:
    """`work(items)`, `cached` in parts so that an interrupted stage goes on where it stopped."""
    results: list[Any] = []
    with tqdm(total=len(items), desc=f"Finding {stage}", unit=" utterances") as progress:
        for start in range(0, len(items), _ITEMS_AT_ONCE):
            part = items[start : start + _ITEMS_AT_ONCE]
            results += cached(stage, [settings, part], partial(work, part), public)
            progress.update(len(results) - start)
    return results


def _key(inputs: object) -> str:
    return hashlib.sha256(json.dumps([__version__, inputs]).encode()).hexdigest()[:32]
