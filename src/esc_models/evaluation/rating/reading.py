"""The answers in filled sheets. An item's code says whose row it is, in whatever file."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.data.formats.cells import Unclear
from esc_models.data.formats.header import Row, is_blank
from esc_models.data.formats.layout import name_key
from esc_models.evaluation.rating.cells import reply_cells
from esc_models.evaluation.rating.key import Key
from esc_models.evaluation.rating.returned import Table, is_header, read_tables
from esc_models.evaluation.rating.studies import CONVERSATIONS, Aspect
from esc_models.evaluation.rating.writing import ITEM

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Answers:
    """Those of one row, by aspect. In a choice 1 is the first shown, -1 the second and 0 a tie."""

    source: str
    place: str
    values: dict[str, int]
    note: str = ""


def read_answers(key: Key, paths: Sequence[Path]) -> dict[str, Answers]:
    """By item code, for each row that has any, or a note that the study reports."""
    reader = _Reader(key)
    found: dict[str, Answers] = {}
    for table in read_tables(paths):
        filled = [(code, row) for code, row in reader.read(table) if row.values or row.note]
        if not any(row.values for _, row in filled):
            logger.warning("%s: no answers in this sheet", table.source)
        for code, answers in filled:
            if (first := found.setdefault(code, answers)) is not answers:
                raise InputError(
                    f"{answers.source}, {answers.place}, column {ITEM!r}: {code} is also answered "
                    f"in {first.source}, {first.place}, so one is a copy of rater "
                    f"{key.entries[code].rater}'s sheet; keep only one"
                )
    if not any(row.values for row in found.values()):
        raise InputError(f"{', '.join(map(str, paths)):.200}: no answers in any sheet")
    return found


class _Reader:
    def __init__(self, key: Key) -> None:
        self.key, self.study = key, key.layout()
        self.codes = {name_key(code): code for code in key.entries}
        self.shown = {code: reply_cells(entry) for code, entry in key.entries.items()}
        self.replies = {reply for replies in self.shown.values() for reply in replies}

    def read(self, table: Table) -> Iterator[tuple[str, Answers]]:
        self._check_belongs(table)
        header, columns = table.header, self._columns(table.header, table.source)
        padded = len({len(row.cells) for row in table.rows}) == 1
        places: dict[str, str] = {}
        for row in table.rows:
            place = f"{table.source}, {row.place}"
            if is_header(row):  # sheets that were pasted under each other
                header, columns = row, self._columns(row, table.source)
                continue
            cells = {
                name: row.cells[n] if n < len(row.cells) else "" for name, n in columns.items()
            }
            given = [aspect for aspect in self.study.aspects if not is_blank(cells[aspect.name])]
            code = self.codes.get(name_key(str(cells[ITEM])))
            if code is None:
                if given:
                    raise InputError(
                        f"{place}, column {ITEM!r}: {cells[ITEM]!r:.40} is no code of the key's; "
                        "restore the row's code, or remove the row"
                    )
                logger.warning("%s: left out: no answers, and no item code of the key's", place)
                continue
            if places.setdefault(code, row.place) != row.place:
                raise InputError(
                    f"{place}, column {ITEM!r}: {code} also stands in {places[code]}; keep one row"
                )
            if table.delimited:
                last = max(columns[aspect.name] for aspect in self.study.aspects)
                _check_width(row, header, len(header.cells) if padded else last + 1, place)
            self._check_replies(code, cells, place)
            values = {
                a.name: _value(cells[a.name], self._as_asked(code, a.name, place), place)
                for a in given
            }
            note = _note(cells.get(self.study.remarks))
            yield code, Answers(table.source, row.place, values, note)

    def _as_asked(self, code: str, name: str, place: str) -> Aspect:
        asked = {aspect.name: aspect for aspect in self.key.asked(self.key.entries[code])}
        if name not in asked:
            raise InputError(
                f"{place}, column {name!r}: this row asks only for a {' and '.join(asked)}; "
                "move the answer to the row or column that asks for it"
            )
        return asked[name]

    def _check_belongs(self, table: Table) -> None:
        def has_code(row: Row) -> bool:
            return any(len(name) < 40 and name_key(name) in self.codes for name in row.names)

        if stray := next(filter(has_code, table.above), None):
            raise InputError(
                f"{table.source}, {stray.place}: an item stands above the header, which is in "
                f"{table.header.place}; move the header to the top"
            )
        if table.rows and not any(map(has_code, table.rows)):
            raise InputError(
                f"{table.source}, {table.rows[0].place}, column {ITEM!r}: neither this code nor "
                "any other is in the key, so the sheet is of another study; give that study's key"
            )

    def _columns(self, header: Row, source: str) -> dict[str, int]:
        """The positions of the code, the answers and, if still there, replies and notes."""
        spellings = {name: [name] for name in (ITEM, *self.study.replies)}
        spellings |= {aspect.name: [aspect.name, aspect.heading] for aspect in self.study.aspects}
        if self.key.study == CONVERSATIONS:
            spellings[self.study.remarks] = [self.study.remarks, f"{self.study.remarks}s"]
        wanted = {name_key(s): name for name, each in spellings.items() for s in each}
        columns: dict[str, int] = {}
        for position, heading in enumerate(header.names):
            name = wanted.get(name_key(heading))
            if name and columns.setdefault(name, position) != position:
                raise InputError(
                    f"{source}, {header.place}: the column {name!r} stands twice; "
                    "rename the one that is not to be read"
                )
        if missing := [a.name for a in self.study.aspects if a.name not in columns]:
            raise InputError(
                f"{source}, {header.place}: no column {' or '.join(map(repr, missing))} among "
                f"{[name for name in header.names if name]!r:.200}; restore its heading"
            )
        return columns

    def _check_replies(self, code: str, cells: dict[str, object], place: str) -> None:
        """A reply that was edited, or garbled in saving, does no harm. Another row's does."""
        for heading, own in zip(self.study.replies, self.shown[code], strict=True):
            if cells.get(heading) != own and cells.get(heading) in self.replies:
                raise InputError(
                    f"{place}, column {heading!r}: not the reply that {code} had here; some "
                    "columns were sorted or swapped without the others, which must be undone"
                )


def _check_width(row: Row, header: Row, spare: int, place: str) -> None:
    """An unquoted separator, as in 4,0, moves the later answers. Cells from `spare` on show it."""
    if len(row.cells) > len(header.cells) and any(row.names[spare:]):
        raise InputError(
            f"{place}: {len(row.cells)} cells where the header has {len(header.cells)}; "
            "put a cell that holds the separator in quotes"
        )


def _note(cell: object) -> str:
    if isinstance(cell, Unclear):  # no reason to refuse a sheet, nor to hide that there was one
        return cell.name or f"(unreadable: {cell.cause})"
    return "" if cell is None else str(cell).strip()


def _value(cell: object, aspect: Aspect, place: str) -> int:
    place = f"{place}, column {aspect.name!r}"
    # A number keeps its value in any format.
    text = (cell.name or "") if isinstance(cell, Unclear) else str(cell)
    value = aspect.scale.parse(text)
    if value is not None:
        return value
    if isinstance(cell, Unclear):
        raise InputError(f"{place}: {cell.cause}")
    raise InputError(
        f"{place}: {text.strip()!r:.40} is none of {', '.join(aspect.scale.answers)}; "
        "correct it, or leave the cell empty"
    )
