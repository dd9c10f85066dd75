"""The layouts in which people publish a system's replies, as rows with our keys."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from esc_models.core.errors import InputError
from esc_models.data.formats.records import as_object, items, parse_values, read_text

Placed = tuple[str, Any]
"""A value, after its place for error messages."""

# The keys of a reply and its reference: ours, the ESConv authors', LLaMA-Factory's, and the usual.
KEYS = (
    ("prediction", "reference"),
    ("generation", "response"),
    ("predict", "label"),
    ("hypothesis", "reference"),
    ("hyp", "ref"),
)

# Not a line such as "[Question] How are you?".
_JSON = re.compile(r'\s*(\{|\[\s*[\]{"])')


def read_rows(file: str | Path, references: str | Path | None = None) -> Iterator[Placed]:
    """Objects with a `prediction` and a `reference`, not yet checked to be texts.

    A file of bare replies takes `references`, by default ref.txt for hyp.txt.
    """
    values = _values(file)
    if not values:
        raise InputError(f"{file}: no predictions to score")
    if isinstance(values[0][1], str):
        yield from _paired(values, file, references or _references_beside(Path(file)))
    elif references:
        raise InputError(f"{file}: its rows are no bare replies, so leave {references} out")
    else:
        yield from ((place, _renamed(as_object(row, place), place)) for place, row in values)


def _values(file: str | Path) -> list[Placed]:
    text = read_text(file)
    if Path(file).suffix.lower() in (".json", ".jsonl") or _JSON.match(text):
        return [item for placed in parse_values(text, file) for item in items(*placed)]
    # An empty line is an empty reply. `splitlines` would also cut inside a reply.
    lines = re.split(r"\r\n?|\n", text.removesuffix("\n").removesuffix("\r")) if text else []
    return [(f"{file}, line {number}", line) for number, line in enumerate(lines, 1)]


def _renamed(row: dict[str, Any], place: str) -> dict[str, Any]:
    for reply, reference in KEYS:
        if reply in row and reference in row:
            return row | {"prediction": row[reply], "reference": row[reference]}
    missing = "reference" if "prediction" in row else "prediction"
    raise InputError(
        f'{place}: no "{missing}" among the keys {list(row)!r:.100}; '
        f"a row needs {', or '.join(' and '.join(pair) for pair in KEYS)}"
    )


def _references_beside(file: Path) -> Path:
    name = re.sub(r"hyp(othes[ei]s)?", "ref", file.name, flags=re.IGNORECASE)
    if name == file.name or not file.with_name(name).is_file():
        raise InputError(
            f"{file}: bare texts without references; name the replies hyp{file.suffix} and put "
            f'ref{file.suffix} beside them, or use JSON Lines with "prediction" and "reference"'
        )
    return file.with_name(name)


def _paired(replies: list[Placed], file: str | Path, references: str | Path) -> Iterator[Placed]:
    if "ref" in Path(file).name.lower() and "hyp" in Path(references).name.lower():
        raise InputError(f"{file}: give the replies first, and their references second")
    wanted = _values(references)
    count = max(map(_filled, (replies, wanted)))
    if count > min(len(replies), len(wanted)):
        raise InputError(
            f"{file} has {_filled(replies):,} replies and {references} {_filled(wanted):,} "
            "references; each reply needs one"
        )
    for (place, reply), (at, reference) in zip(replies[:count], wanted[:count], strict=True):
        if not isinstance(reference, str):
            raise InputError(f"{at}: expected text, found {reference!r:.60}")
        yield place, {"prediction": reply, "reference": reference}


def _filled(values: list[Placed]) -> int:
    """How many there are before the blank lines at the end."""
    return max((n for n, (_, value) in enumerate(values, 1) if str(value).strip()), default=1)
