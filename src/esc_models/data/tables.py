"""A table with a row for each utterance, whatever file it came from, as dialogues."""

import datetime
import logging
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from esc_models.data.dialogue import Dialogue, Utterance, check_length, parse_text
from esc_models.data.header import REQUIRED, Row, find_columns, is_blank
from esc_models.data.layout import Layout, Roles, name_key
from esc_models.data.records import MAX_ROWS
from esc_models.data.splits import Assigned, parse_split
from esc_models.data.strategies import parse_strategy
from esc_models.errors import InputError

logger = logging.getLogger(__name__)

_APART = "keep the joined files apart, in one folder"
_TURN_NUMBERS = {
    thing + kind
    for thing in ("turn", "utterance", "message")
    for kind in ("", "id", "idx", "index", "no", "number")
}


@dataclass(frozen=True)
class Unclear:
    """A cell whose text cannot be told. That is an error only in a column that is read.

    It can still stand for a dialogue, if it has a `name`.
    """

    cause: str
    name: str | None = None


@dataclass
class _Draft:
    origin: str
    utterances: list[Utterance] = field(default_factory=list)
    system: list[str] = field(default_factory=list)
    # The dialogue's situation and split, each with the row that first gave it.
    facts: dict[str, tuple[str, str]] = field(default_factory=dict)
    turn: int = -1

    def state(self, fact: str, value: str, row: Row, source: str) -> None:
        known, place = self.facts.setdefault(fact, (value, row.place))
        if value != known:
            raise InputError(
                f"{source}, {row.place}: the {fact} is {value!r:.60}, but {place} of the same "
                f"dialogue has {known!r:.60}; keep one, or give each dialogue an id of its own"
            )

    def finished(self) -> tuple[str | None, Dialogue]:
        if not any(utterance.text for utterance in self.utterances):
            raise InputError(f"{self.origin}: this dialogue has no text; remove it")
        facts = {fact: value for fact, (value, _) in self.facts.items()}
        told = " ".join(dict.fromkeys([facts.get("situation", ""), *self.system]))
        situation = parse_text(told, f"{self.origin}, situation")
        return facts.get("split"), Dialogue(tuple(self.utterances), situation, origin=self.origin)


def parse_table(header: Row, rows: Iterable[Row], layout: Layout, source: str) -> Assigned:
    """The dialogues in the order of their first rows, each with its rows in the table's order."""
    columns, roles = find_columns(header, layout, source), Roles(layout)
    others = {n: name for n, name in enumerate(header.names) if name and n not in columns.values()}
    numbering = next((n for n, name in others.items() if name_key(name) in _TURN_NUMBERS), None)
    drafts: dict[str, _Draft] = {}
    doubts: dict[str, list[str]] = {}
    for row, cells in _with_ids(_texts(header, columns, rows, layout, source), source):
        place = f"{source}, {row.place}"
        draft = drafts.setdefault(cells["dialogue"], _Draft(place))
        if situation := parse_text(cells.get("situation", ""), f"{place}, situation"):
            draft.state("situation", situation, row, source)
        if cells.get("split"):
            draft.state("split", parse_split(cells["split"], place), row, source)
        if not any(cells.get(part) for part in ("speaker", "text", "strategy")):
            continue
        if not cells["speaker"]:
            raise InputError(f"{place}: {header.names[columns['speaker']]} is empty")
        role, text = roles.parse(cells["speaker"], place), parse_text(cells["text"], place)
        strategy = parse_strategy(cells.get("strategy"), place)
        if role == "system":
            draft.system.append(text)
        elif role == "seeker":
            draft.utterances.append(Utterance("seeker", text))
        else:
            draft.utterances.append(Utterance("supporter", text, strategy))
        check_length(len(draft.utterances), place)
        for doubt in _doubts(row, header, numbering, draft, role != "supporter" and bool(strategy)):
            doubts.setdefault(doubt, []).append(row.place)
    if not drafts:
        raise InputError(f"{source}: no dialogues under the header")
    if others:
        logger.info("%s: columns that are not read: %.200r", source, [*others.values()])
    for doubt, places in doubts.items():
        logger.warning("%s, %s: %s; such rows: %d", source, places[0], doubt, len(places))
    return [draft.finished() for draft in drafts.values()]


def _texts(
    header: Row, columns: dict[str, int], rows: Iterable[Row], layout: Layout, source: str
) -> Iterator[tuple[Row, dict[str, str]]]:
    """Each row that says anything, with the text of the cells that are read."""
    names = header.names
    required = {name_key(names[columns[part]]) for part in REQUIRED}
    # Files that were joined keep their headers, and may each have counted their ids from 1.
    ids: set[str] = set()
    earlier_ids: set[str] = set()
    for count, row in enumerate(rows):
        if count >= MAX_ROWS:
            raise InputError(f"{source}: more rows than the limit of {MAX_ROWS:,}")
        if required.issubset(map(name_key, row.names)):
            if find_columns(row, layout, source) != columns:
                raise InputError(
                    f"{source}, {row.place}: a second header has other columns; {_APART}"
                )
            earlier_ids |= ids
            ids.clear()
            continue
        cells = {
            part: _text(row.cells[n], part, f"{source}, {row.place}, {names[n]}")
            if n < len(row.cells)
            else ""
            for part, n in columns.items()
        }
        if cells["dialogue"] in earlier_ids:
            raise InputError(
                f"{source}, {row.place}: the id {cells['dialogue']!r:.60} also stands above a "
                f"repeated header; if it is the same dialogue remove that header, or else {_APART}"
            )
        if cells["dialogue"]:
            ids.add(cells["dialogue"])
        if any(cells.values()):
            yield row, cells
        elif not all(map(is_blank, row.cells)):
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


def _with_ids(
    rows: Iterable[tuple[Row, dict[str, str]]], source: str
) -> Iterator[tuple[Row, dict[str, str]]]:
    """Ids stand on every row, or only on each dialogue's first. In a mixture, a gap is a slip."""
    seen: set[str] = set()
    latest, gap, repeated = "", None, False
    for row, cells in rows:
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


def _doubts(
    row: Row, header: Row, numbering: int | None, draft: _Draft, stray_strategy: bool
) -> Iterator[str]:
    """Signs that a row which can be read is not what its writer meant."""
    if stray_strategy:
        yield "a strategy is not read, since the row is not the supporter's"
    names = header.names
    named = max(n for n, name in enumerate(names) if name)
    if not all(map(is_blank, row.cells[named + 1 :])):
        yield "a cell to the right of the header's last name is not read"
    if numbering is not None and numbering < len(row.cells):
        number = str(row.cells[numbering]).strip()
        if number.isdecimal() and len(number) < 20:
            if int(number) < draft.turn:
                yield f"{names[numbering]} goes back, but rows are read in the order they stand in"
            draft.turn = int(number)
