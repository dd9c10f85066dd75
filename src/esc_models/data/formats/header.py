"""Finding a table's header, and in it the columns that are read."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from esc_models.core.errors import InputError
from esc_models.data.formats.layout import (
    COLUMNS,
    EXCHANGE,
    Layout,
    SessionLayout,
    given_columns,
    name_key,
)

MAX_TITLE_ROWS = 50

_ID = re.compile(
    "(chat|conv|conversation|dialog|dialogue|session|transcript|thread|ticket|case|call)"
    "(id|uuid|guid|idx|no|nr|number)?|id"
)
# These may as well stand for a message's author or label, so only their cells can tell.
_OTHER_ID = re.compile(
    "(?!turn|utterance|message|speaker|annotator|rater|coder|label)"
    ".*(id|idx|no|nr|number|key|hash|user|client|patient|caller|file|filename)"
)


@dataclass(frozen=True, slots=True)
class Row:
    """`place` is its place within its file, such as "row 3"."""

    place: str
    cells: Sequence[object]
    hidden: bool = False

    def cell(self, position: int) -> object:
        return self.cells[position] if position < len(self.cells) else None

    @property
    def names(self) -> list[str]:
        return [cell.strip() if isinstance(cell, str) else "" for cell in self.cells]


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def required_parts(layout: Layout) -> tuple[str, ...]:
    if layout.seeker_column:
        return EXCHANGE
    return (
        ("speaker", "text")
        if isinstance(layout, SessionLayout)
        else ("dialogue", "speaker", "text")
    )


def id_column(columns: Mapping[str, Iterable[object]]) -> str | None:
    """The name of one that seems to tell dialogues apart, and not merely messages."""
    for name, cells in columns.items():
        if name_key(name) == name_key(COLUMNS["dialogue"]):
            return name
        if (is_usual := _ID.fullmatch(name_key(name))) or _OTHER_ID.fullmatch(name_key(name)):
            ids = ["" if cell is None else str(cell).strip() for cell in cells]
            count, blocks = len({*ids} - {""}), len(list(groupby(filter(None, ids))))
            if 1 < count < len(ids) and (is_usual or (ids[0] and count == blocks <= len(ids) / 2)):
                return name
    return None


def column_names(layout: Layout) -> dict[str, str]:
    """The name of each of `COLUMNS`, less any usual one that the layout has given to another."""
    given = given_columns(layout)
    taken = set(map(name_key, given.values()))
    if layout.seeker_column:
        taken |= {"speaker", "text"}
    return {part: name for part, name in COLUMNS.items() if name_key(name) not in taken} | given


def likeness(row: Row, layout: Layout) -> tuple[int, int]:
    """How many of the required columns it names, and how many cells it fills."""
    keys, names = set(map(name_key, row.names)), column_names(layout)
    found = sum(name_key(names[part]) in keys for part in required_parts(layout) if part in names)
    return found, sum(map(bool, row.names))


def is_header(row: Row, layout: Layout) -> bool:
    return likeness(row, layout)[0] == len(required_parts(layout))


def find_columns(header: Row, layout: Layout, source: str) -> dict[str, int]:
    """The position of each of `COLUMNS` that the header has."""
    keys, wanted = list(map(name_key, header.names)), column_names(layout)
    found = {part: keys.index(name_key(n)) for part, n in wanted.items() if name_key(n) in keys}
    needed = dict.fromkeys([*required_parts(layout), *given_columns(layout)])
    if missing := [part for part in needed if part not in found]:
        also = ""
        if "speaker" in missing:
            also = ", or a post and its reply with --seeker_column and --supporter_column"
        elif missing == ["dialogue"]:
            also = "; if the file is one dialogue, a column that numbers its rows will do"
        raise InputError(
            f"{source}, {header.place}: no column "
            f"{' or '.join(repr(wanted.get(part) or COLUMNS[part]) for part in missing)} among "
            f"{[name for name in header.names if name]!r:.200}; "
            f"name yours with {', '.join(f'--{part}_column' for part in missing)}{also}"
        )
    for position in found.values():
        if keys.count(keys[position]) > 1:
            raise InputError(
                f"{source}, {header.place}: the column {header.names[position]!r} stands twice; "
                "rename the one that is not to be read"
            )
    return found
