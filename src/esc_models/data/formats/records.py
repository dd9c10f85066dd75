"""JSON objects from a file that holds an array of them, or one after another as JSON Lines does."""

import json
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from esc_models.core.errors import InputError

MAX_FILE_BYTES = 2**30
MAX_ROWS = 5_000_000

_VISIBLE = re.compile(r"\S")
_STRING = r'"(?:[^"\\]|\\.)*+"'
# A file's first object if nothing is nested in it, with its first key.
_FIRST_ROW = re.compile(rf'\s*\[?\s*\{{\s*({_STRING}\s*:)(?:{_STRING}|[^"{{}}\[])*+\}}')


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


def check_row_count(count: int, source: str | Path) -> None:
    if count > MAX_ROWS:
        raise InputError(f"{source}: more rows than the limit of {MAX_ROWS:,}")


def decode(content: bytes, source: str | Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{source}, byte {error.start}: not UTF-8; save it as UTF-8") from error


def read_records(path: str | Path) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each object with its place for error messages, such as "train.txt, line 3".

    Keys at every depth are trimmed and lower-cased.
    """
    for place, value in parse_values(read_text(path), path):
        for at, item in items(place, value):
            yield at, as_object(item, at)


def items(place: str, value: object) -> Iterator[tuple[str, Any]]:
    """Those of an array with their places, or else the value itself."""
    if isinstance(value, list):
        yield from ((f"{place}, item {number}", item) for number, item in enumerate(value, 1))
    else:
        yield place, value


def as_object(value: object, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{place}: expected a JSON object, found {value!r:.60}")
    return value


def check_json_rows(text: str, source: str) -> None:
    """Refuse a table past the limit without parsing it: each row has the first one's first key."""
    if first := _FIRST_ROW.match(text):
        check_row_count(text.count(first[1]), source)


def parse_values(text: str, path: str | Path) -> Iterator[tuple[str, Any]]:
    """The outermost values with their places."""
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
        # An array that spans lines has its items on other lines than the one it opens on.
        spans_lines = isinstance(value, list) and text.find("\n", start, end) >= 0
        yield str(path) if spans_lines else f"{path}, line {line}", value


def with_plain_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in pairs:
        if fields.setdefault(key.strip().lower(), value) is not value:
            raise ValueError(f"the key {key!r:.60} stands twice in one object")
    return fields
