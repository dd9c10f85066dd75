"""JSON objects from a file that holds an array of them, or one after another as JSON Lines does."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from esc_models.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_ROWS = 5_000_000

_VISIBLE = re.compile(r"\S")


def read_text(path: str | Path) -> str:
    """The text of a UTF-8 file, or of standard input for "-"."""
    try:
        if path != "-":
            check_size(Path(path).stat().st_size, path)
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        check_size(len(content), path)
        return decode(content, path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def check_size(size: int, source: str | Path) -> None:
    if size > MAX_FILE_BYTES:
        raise InputError(f"{source}: larger than the limit of {MAX_FILE_BYTES:,} bytes")


def decode(content: bytes, source: str | Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{source}, byte {error.start}: not UTF-8; save it as UTF-8") from error


def read_records(path: str | Path) -> Iterator[tuple[str, dict[str, Any]]]:
    yield from parse_records(read_text(path), path)


def parse_records(text: str, path: str | Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object with its place for error messages, such as "train.txt, line 3".

    Keys at every depth are trimmed and lower-cased.
    """
    for place, value in _values(text, path):
        if not isinstance(value, dict):
            raise InputError(f"{place}: expected a JSON object, found {value!r:.60}")
        yield place, value


def _values(text: str, path: str | Path) -> Iterator[tuple[str, Any]]:
    decoder = json.JSONDecoder(object_pairs_hook=with_plain_keys)
    line, start, end = 1, 0, 0
    while visible := _VISIBLE.search(text, end):
        line += text.count("\n", start, visible.start())
        start = visible.start()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(
                f"{path}, line {error.lineno}, column {error.colno}: "
                f"the JSON is malformed or cut off ({error.msg.removesuffix(' at')})"
            ) from error
        except (ValueError, RecursionError) as error:
            raise InputError(f"{path}, line {line}: {error}") from error
        if isinstance(value, list):
            # An array that spans lines has its items on other lines than the one it opens on.
            place = path if text.find("\n", start, end) >= 0 else f"{path}, line {line}"
            for number, item in enumerate(value, 1):
                yield f"{place}, item {number}", item
        else:
            yield f"{path}, line {line}", value


def with_plain_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key.strip().lower(), value) is not value:
            raise ValueError(f"the key {key!r:.60} stands twice in one object")
    return fields
