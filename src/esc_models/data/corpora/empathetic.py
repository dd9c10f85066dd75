"""EmpatheticDialogues (Rashkin et al., 2019): a table with one utterance a row."""

import csv
import io
import logging
import re
from collections.abc import Iterator

from esc_models.core.errors import InputError
from esc_models.data.dialogue import Dialogue, Utterance, check_length, parse_text

logger = logging.getLogger(__name__)

_COLUMNS = ("conv_id", "utterance_idx", "utterance")
_SEPARATORS = ",;\t|"
_MAX_TITLE_LINES = 20
_MAX_TITLE_CHARACTERS = 100_000

_NUMBER = re.compile(r"0*([1-9][0-9]{0,8})(?:[.,]0+)?")
# These follow the two columns of free text, so a separator inside a text shows in them.
_CODES = {"speaker_idx": re.compile(r"[^\s]*"), "selfeval": re.compile(r"[\d|_]*")}

Row = tuple[int, list[str]]


def is_empathetic(text: str) -> bool:
    return (
        _find_header(io.StringIO(text[:_MAX_TITLE_CHARACTERS], newline=None).readlines())
        is not None
    )


def parse_empathetic(text: str, source: str) -> list[Dialogue]:
    """The conversations of a table in the order of their `conv_id`, which is the official one.

    The `prompt` and the emotion in `context` stay out, since the listener was shown neither.
    """
    conversations: dict[str, dict[int, Utterance]] = {}
    starts: dict[str, str] = {}
    for place, row in _records(text, source):
        name, number = row["conv_id"].strip(), _NUMBER.fullmatch(row["utterance_idx"].strip())
        if not name:
            raise InputError(f"{place}: conv_id is empty")
        if not number:
            raise InputError(
                f"{place}: utterance_idx is {row['utterance_idx']!r:.60}; expected a number from 1"
            )
        turns, turn = conversations.setdefault(name, {}), int(number[1])
        starts.setdefault(name, place)
        if turn in turns:
            raise InputError(f"{place}: utterance {turn} of {name!r:.60} stands twice; remove one")
        said = parse_text(row["utterance"].replace("_comma_", ","), place)
        turns[turn] = Utterance("seeker" if turn % 2 else "supporter", said)
        check_length(len(turns), place)
    if not conversations:
        raise InputError(f"{source}: no dialogues in this file")
    for name, turns in conversations.items():
        if not any(utterance.text for utterance in turns.values()):
            raise InputError(
                f"{starts[name]}: the conversation {name!r:.60} has no text; remove it"
            )
    if gaps := [name for name, turns in conversations.items() if max(turns) > len(turns)]:
        logger.warning(
            "%s: conversations that lack a row: %d, first %s", source, len(gaps), gaps[0]
        )
    return [
        Dialogue(tuple(u for _, u in sorted(conversations[name].items())), origin=starts[name])
        for name in sorted(conversations, key=_natural_order)
    ]


def _natural_order(name: str) -> str:
    return re.sub(r"[0-9]+", lambda number: number[0].zfill(20), name)


def _records(text: str, source: str) -> Iterator[tuple[str, dict[str, str]]]:
    lines = io.StringIO(text, newline=None).readlines()
    if not (found := _find_header(lines)):
        raise InputError(f"{source}: no header with the columns {', '.join(_COLUMNS)}")
    start, separator = found
    header = _names(lines[start], separator)
    if twice := [name for name in _COLUMNS if header.count(name) > 1]:
        raise InputError(f"{source}, line {start + 1}: the column {twice[0]} stands twice")
    needed = 1 + max(header.index(name) for name in _COLUMNS)
    # Opened in a spreadsheet, an official file's stray quote mark pulls later rows into its cell.
    swallowed = re.compile(rf"\n[^\s,;]+[,{separator}][0-9]+[,{separator}][a-z]+[,{separator}]")
    for line, cells in _rows(lines[start:], separator, len(header))[1:]:
        place = f"{source}, line {start + line}"
        if not "".join(cells).strip() or _names(separator.join(cells), separator) == header:
            continue
        if any(swallowed.search(cell) for cell in cells):
            raise InputError(
                f"{place}: a stray quote mark has joined several rows into one cell; "
                "use the official file, or import it with quoting turned off"
            )
        if len(cells) < needed:
            raise InputError(f"{place}: {len(cells)} columns where the header has {len(header)}")
        row = dict(zip(header, cells, strict=False))
        if len(cells) > len(header) and _is_shifted(row, cells[len(header) :]):
            raise InputError(
                f"{place}: {len(cells)} columns where the header has {len(header)}; "
                f"a text holds {separator!r}, so write commas as _comma_ or quote throughout"
            )
        yield place, row


def _is_shifted(row: dict[str, str], surplus: list[str]) -> bool:
    """Whether surplus cells are more than padding, or the official files' candidate replies."""
    if "selfeval" not in row:
        return bool("".join(surplus).strip())
    coded = all(code.fullmatch(row.get(name, "").strip()) for name, code in _CODES.items())
    return not coded or bool("".join(surplus[1:]).strip())


def _find_header(lines: list[str]) -> tuple[int, str] | None:
    for number, line in enumerate(lines[:_MAX_TITLE_LINES]):
        for separator in _SEPARATORS:
            if set(_COLUMNS) <= set(_names(line, separator)):
                return number, separator
    return None


def _names(line: str, separator: str) -> list[str]:
    return [
        re.sub(r"[\s-]+", "_", name.strip().strip('"').lower()) for name in line.split(separator)
    ]


def _rows(lines: list[str], separator: str, width: int) -> list[Row]:
    """Each row with the line that it starts on, counted from 1 at the header."""
    plain = [(n, line.removesuffix("\n").split(separator)) for n, line in enumerate(lines, 1)]
    field = rf'(?:"(?:[^"]|"")*+"|[^"\n{separator}]*+)'
    if not re.fullmatch(rf"{field}(?:[\n{separator}]{field})*+", "".join(lines)):
        return plain
    reader = csv.reader(lines, delimiter=separator)
    quoted, line = [], 1
    for cells in reader:
        quoted.append((line, cells))
        line = reader.line_num + 1
    if '"' in lines[0]:
        return quoted
    # Stray marks can pair up by chance. A program quotes under a bare header only where it must.
    whole = all(len(cells) == width for _, cells in plain if "".join(cells).strip())
    escaped = any('"' in cell for _, cells in quoted for cell in cells)
    return plain if whole and not escaped else quoted
