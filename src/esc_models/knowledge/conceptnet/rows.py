"""The English edges of a ConceptNet dump, read one row at a time."""

import gzip
import io
import json
import zlib
from collections.abc import Iterator
from typing import IO, NamedTuple

from tqdm import tqdm

from esc_models.core.errors import InputError

EXCLUDED_RELATIONS = frozenset({"/r/Antonym", "/r/ExternalURL", "/r/NotCapableOf"})
MAX_ROW_CHARACTERS = 2**22

_ENGLISH = "/c/en/"


class Edge(NamedTuple):
    relation: str
    start: str
    end: str
    weight: float


def read_edges(file: IO[bytes], source: str) -> Iterator[Edge]:
    """The English-English edges of a plain or gzipped dump; `source` names it in errors."""
    number = 0
    try:
        for line in _lines(file):
            number += 1
            if not line.isspace() and (edge := _edge(line)):
                yield edge
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(
            f"{source}, after line {number}: the gzip data is cut off or damaged ({error})"
        ) from error
    except UnicodeDecodeError as error:
        raise InputError(f"{source}, after line {number}: not UTF-8; save it as UTF-8") from error
    except ValueError as error:
        raise InputError(f"{source}, line {number}: {error}") from error


def _lines(file: IO[bytes]) -> Iterator[str]:
    size = file.seek(0, io.SEEK_END)
    file.seek(0)
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    with (
        io.TextIOWrapper(gzip.GzipFile(fileobj=file) if is_gzip else file, "utf-8-sig") as text,
        tqdm(desc="Reading ConceptNet", total=size, unit="B", unit_scale=True, delay=1) as progress,
    ):
        for number, line in enumerate(iter(lambda: text.readline(MAX_ROW_CHARACTERS), ""), 1):
            yield line
            if number % 10_000 == 0:
                progress.update(file.tell() - progress.n)
        progress.update(size - progress.n)


def _edge(line: str) -> Edge | None:
    """A row's edge, or None for a sound row that is not wanted."""
    if len(line) == MAX_ROW_CHARACTERS:
        raise ValueError(f"the row is longer than {MAX_ROW_CHARACTERS - 1:,} characters")
    columns = line.strip().split("\t")
    if len(columns) != 5:
        raise ValueError(
            "expected ConceptNet's 5 tab-separated columns (edge, relation, start, end, JSON), "
            f"found {len(columns)}"
        )
    _, relation, start, end, details = columns
    relation, start, end = relation.strip(), start.strip(), end.strip()
    if not relation.startswith("/r/"):
        raise ValueError(f"expected a relation such as /r/IsA, found {relation!r:.60}")
    for node in () if relation == "/r/ExternalURL" else (start, end):
        if not node.startswith("/c/"):
            raise ValueError(f"expected a concept such as /c/en/job, found {node!r:.60}")
    # Nine rows in ten are not wanted, and parsing their JSON would be most of the work.
    if not details.endswith("}"):
        raise ValueError("the last column is cut off or is not a JSON object")
    if start.startswith(_ENGLISH) and end.startswith(_ENGLISH):
        edge = Edge(relation, _term(start), _term(end), _weight(details))
        return None if relation in EXCLUDED_RELATIONS else edge
    return None


def _term(node: str) -> str:
    term = " ".join(node.split("/")[3].replace("_", " ").split())
    if not node.split("/")[3]:
        raise ValueError(f"the concept {node!r:.60} has no term")
    return term


def _weight(details: str) -> float:
    try:
        weight = json.loads(details).get("weight")
    except (ValueError, RecursionError) as error:
        raise ValueError("the JSON in the last column is malformed") from error
    if type(weight) not in (int, float) or not abs(weight) < 1e30:
        raise ValueError(f'expected a number as the "weight", found {weight!r:.60}')
    return weight
