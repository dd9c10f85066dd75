"""A table's rows as the text of the cells that are read, each with its dialogue's id."""

import datetime
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from esc_models.core.errors import InputError
from esc_models.data.formats.header import Row, find_columns, id_column, is_blank, required_parts
from esc_models.data.formats.layout import Layout, name_key

logger = logging.getLogger(__name__)

Line = tuple[Row, dict[str, str]]
"""A row, and its texts by the parts that their columns hold."""

_APART = "keep the joined files apart, in one folder"
# A hidden row may be the only one to give these for the rows under it.
_READ_IF_HIDDEN = ("dialogue", "split")


@dataclass(frozen=True)
class Unclear:
    """A cell whose text cannot be told. That is an error only in a column that is read.

    It can still stand for a dialogue, if it has a `name`.
    """

    cause: str
    name: str | None = None


def read_lines(
    header: Row, columns: dict[str, int], rows: Iterable[Row], layout: Layout, source: str
) -> Iterable[Line]:
    lines: Iterable[Line] = _texts(header, columns, rows, layout, source)
    if "seeker" in columns:
        if "dialogue" not in columns:
            return ((row, cells | {"dialogue": row.place}) for row, cells in lines)
    elif "dialogue" not in columns or layout.dialogue_column:
        lines = list(lines)
        if "dialogue" not in columns or _ids_are_of_messages(lines):
            return _as_one_dialogue(header, columns, lines, source)
    return _with_ids(lines, source)


def _texts(
    header: Row, columns: dict[str, int], rows: Iterable[Row], layout: Layout, source: str
) -> Iterator[Line]:
    """Each row that says anything."""
    names = header.names
    required = {name_key(names[columns[part]]) for part in required_parts(layout)}
    # Files that were joined keep their headers, and may each have counted their ids from 1.
    ids: set[str] = set()
    earlier_ids: set[str] = set()
    for row in rows:
        if required.issubset(map(name_key, row.names)):
            if find_columns(row, layout, source) != columns:
                raise InputError(
                    f"{source}, {row.place}: a second header has other columns; {_APART}"
                )
            earlier_ids |= ids
            ids.clear()
            continue
        cells = {
            part: _text(row.cell(n), part, f"{source}, {row.place}, {names[n]}")
            for part, n in columns.items()
            if not row.hidden or part in _READ_IF_HIDDEN
        }
        if name := cells.get("dialogue"):
            if name in earlier_ids:
                raise InputError(
                    f"{source}, {row.place}: the id {name!r:.60} also stands above a repeated "
                    f"header; if it is the same dialogue remove that header, or else {_APART}"
                )
            ids.add(name)
        if any(cells.values()):
            yield row, cells
        elif not row.hidden and not all(map(is_blank, row.cells)):
            logger.warning("%s, %s: left out: no id, speaker or text", source, row.place)


def _text(cell: object, part: str, place: str) -> str:
    if isinstance(cell, str):
        return cell.strip()
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    if isinstance(cell, Unclear):
        if part == "dialogue" and cell.name:
            return cell.name
        raise InputError(f"{place}: {cell.cause}")
    if isinstance(cell, int | float | datetime.date):
        return str(cell).removesuffix(".0")
    raise InputError(f"{place}: expected text, found {cell!r:.60}")


def _with_ids(lines: Iterable[Line], source: str) -> Iterator[Line]:
    """Ids stand on every row, or only on each dialogue's first. In a mixture, a gap is a slip."""
    seen: set[str] = set()
    latest, gap, repeated = "", None, False
    for row, cells in lines:
        if cells["dialogue"]:
            latest = cells["dialogue"]
            repeated |= latest in seen
            seen.add(latest)
        else:
            gap = gap or row.place
        if gap and (repeated or not latest):
            raise InputError(
                f"{source}, {gap}: no dialogue id; "
                "give one on every row, or only on the first row of every dialogue"
            )
        yield row, cells | {"dialogue": latest}


def _ids_are_of_messages(lines: list[Line]) -> bool:
    """Each row has its own, though two people talk."""
    speakers = {cells.get("speaker") for _, cells in lines} - {None, ""}
    return len({cells["dialogue"] for _, cells in lines} - {""}) == len(lines) and len(speakers) > 1


def _as_one_dialogue(
    header: Row, columns: dict[str, int], lines: list[Line], source: str
) -> list[Line]:
    unread = {
        name: [row.cell(n) for row, _ in lines]
        for n, name in enumerate(header.names)
        if n not in columns.values()
    }
    if name := id_column(unread):
        raise InputError(
            f"{source}, {header.place}: the column {name!r} seems to tell dialogues apart; name it "
            "with --dialogue_column, or rename it if the file is one dialogue"
        )
    others = [name for name in unread if name]
    unless = f", unless --dialogue_column names one of {others!r:.120}" if others else ""
    logger.warning("%s: no ids of dialogues, so it is read as one%s", source, unless)
    return [(row, cells | {"dialogue": source}) for row, cells in lines]
