"""An Excel workbook's sheets that hold dialogues, as headers and rows."""

import logging
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from itertools import groupby, islice
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.data.formats.header import MAX_TITLE_ROWS, Row, is_header, likeness
from esc_models.data.formats.layout import HIDDEN_ROWS, Layout, name_key
from esc_models.data.formats.records import MAX_ROWS, check_size
from esc_models.data.splits import split_of_name

logger = logging.getLogger(__name__)

Sheet = tuple[Row, list[Row]]

_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_RANGES_NAMED = 10


def refuse_other_spreadsheets(file: Path) -> None:
    if (suffix := file.suffix.lower()) in _OTHER_SPREADSHEETS and file.exists():
        raise InputError(f"{file}: {suffix} files are not read; save it as .xlsx or as CSV UTF-8")


def read_sheets(file: Path, layout: Layout) -> dict[str, Sheet]:
    """By title: the sheet that the layout names, the one with dialogues, or one for each split."""
    with open_workbook(file) as sheets:
        found = _with_dialogues(sheets, layout, file)
    decided = {
        title: (header, _decide_hidden(rows, layout.hidden_rows, f"{file}, sheet {title!r}"))
        for title, (header, rows) in found.items()
    }
    shown = {t: sheet for t, sheet in decided.items() if not all(row.hidden for row in sheet[1])}
    return shown or decided


@contextmanager
def open_workbook(file: Path) -> Iterator[dict[str, Iterator[Row]]]:
    """Each sheet's rows that are not empty, by its title. They are read as they are asked for."""
    try:
        import openpyxl

        from esc_models.data.formats.worksheet import sheet_rows
    except ImportError as error:
        raise InputError(
            f"{file}: Excel files need openpyxl; run `pip install openpyxl`, or save it as CSV"
        ) from error
    try:
        check_size(file.stat().st_size, file)
        with zipfile.ZipFile(file) as archive:
            check_size(sum(part.file_size for part in archive.infolist()), f"{file}, unpacked")
        with warnings.catch_warnings():
            # They are about styles and drop-down lists that it would lose in saving.
            warnings.filterwarnings("ignore", module="openpyxl")
            with closing(openpyxl.load_workbook(file, read_only=True)) as book:
                yield {sheet.title: sheet_rows(sheet) for sheet in book.worksheets}
    except InputError:
        raise
    except Exception as error:  # openpyxl lets the errors of its zip and XML readers through.
        cause = getattr(error, "strerror", None) or (
            "not an Excel workbook, or damaged, cut off or protected by a password"
        )
        raise InputError(f"{file}: {cause}") from error


def _with_dialogues(
    sheets: dict[str, Iterator[Row]], layout: Layout, file: Path
) -> dict[str, Sheet]:
    titles = list(sheets)
    asked = [t for t in titles if not layout.sheet or name_key(t) == name_key(layout.sheet)]
    if not asked:
        raise InputError(f"{file}: no sheet {layout.sheet!r:.60}; the sheets are {titles!r:.200}")
    exact = [title for title in asked if title == layout.sheet]
    rows = {title: sheets[title] for title in exact or asked}
    tops = {title: list(islice(each, MAX_TITLE_ROWS + 1)) for title, each in rows.items()}
    candidates = [(title, n) for title, top in tops.items() for n in range(len(top))]
    if not candidates:
        raise InputError(f"{file}: no dialogues in this file")
    starts: dict[str, int] = {}
    for title, n in candidates:
        if is_header(tops[title][n], layout):
            starts.setdefault(title, n)
    # With no header, the row most like one goes on, for the error message to name what it lacks.
    starts = starts or dict([max(candidates, key=lambda c: likeness(tops[c[0]][c[1]], layout))])
    if len(starts) > 1 and not all(map(split_of_name, starts)):
        raise InputError(
            f"{file}: the sheets {[*starts]!r:.200} all hold dialogues; choose one with --sheet, "
            "or name them after splits"
        )
    if aside := [title for title, top in tops.items() if top and title not in starts]:
        logger.warning("%s: sheets without the columns, left aside: %.200r", file, aside)
    return {
        title: (tops[title][n], [*tops[title][n + 1 :], *islice(rows[title], MAX_ROWS + 1)])
        for title, n in starts.items()
    }


def _decide_hidden(rows: list[Row], choice: str | None, source: str) -> list[Row]:
    """A filter may stand for consent, or be left over from a search: only its owner knows.

    Rows that are still marked as hidden afterwards are not read.
    """
    if choice not in (None, *HIDDEN_ROWS):
        raise InputError(f"--hidden_rows is {' or '.join(HIDDEN_ROWS)}, not {choice!r:.60}")
    runs = [list(run) for hidden, run in groupby(rows, lambda row: row.hidden) if hidden]
    if not runs:
        return rows
    ranges = [
        "-".join(dict.fromkeys(row.place.removeprefix("row ") for row in (run[0], run[-1])))
        for run in runs[:_RANGES_NAMED]
    ] + ["..."] * (len(runs) > _RANGES_NAMED)
    told = f"{source}: {sum(map(len, runs)):,} row(s) hidden or filtered out ({', '.join(ranges)})"
    if choice is None:
        raise InputError(
            f"{told}; leave them out with --hidden_rows skip, or use them with --hidden_rows read"
        )
    if choice == "read":
        logger.info("%s are read", told)
        return [replace(row, hidden=False) for row in rows]
    logger.warning("%s are left out", told)
    return rows
