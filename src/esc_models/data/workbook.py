"""An Excel workbook's sheets as headers and rows, with each cell as the text that it shows."""

import logging
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any

from esc_models.data.header import MAX_TITLE_ROWS, Row, is_blank, is_header, likeness
from esc_models.data.layout import Layout, name_key
from esc_models.data.records import MAX_ROWS, check_size
from esc_models.data.splits import split_of_name
from esc_models.data.tables import Unclear
from esc_models.errors import InputError

logger = logging.getLogger(__name__)

Sheet = tuple[Row, list[Row]]

_OTHER_SPREADSHEETS = (".xls", ".xlsb", ".ods", ".numbers")
_DIGITS = re.compile(r"(0+)(?:\.(0+))?(%?)")
_EXACT_DIGITS = 15
_RETYPE = "format the cell as text and type it again"


def refuse_other_spreadsheets(file: Path) -> None:
    if (suffix := file.suffix.lower()) in _OTHER_SPREADSHEETS and file.exists():
        raise InputError(f"{file}: {suffix} files are not read; save it as .xlsx or as CSV UTF-8")


def read_sheets(file: Path, layout: Layout) -> dict[str, Sheet]:
    """By title: the sheet that the layout names, the one with dialogues, or one for each split."""
    with open_workbook(file) as sheets:
        return _with_dialogues(sheets, layout, file)


@contextmanager
def open_workbook(file: Path) -> Iterator[dict[str, Iterator[Row]]]:
    """Each sheet's rows that are not empty, by its title. They are read as they are asked for."""
    try:
        import openpyxl
    except ImportError as error:
        raise InputError(
            f"{file}: Excel files need openpyxl; run `pip install openpyxl`, or save it as CSV"
        ) from error
    try:
        check_size(file.stat().st_size, file)
        with zipfile.ZipFile(file) as archive:
            check_size(sum(part.file_size for part in archive.infolist()), f"{file}, unpacked")
        with ExitStack() as books, warnings.catch_warnings():
            # They are about styles and drop-down lists that it would lose in saving.
            warnings.filterwarnings("ignore", module="openpyxl")

            @cache
            def book(results: bool) -> Any:
                opened = openpyxl.load_workbook(file, read_only=True, data_only=results)
                return books.enter_context(closing(opened))

            yield {sheet.title: _rows(book, sheet.title) for sheet in book(False).worksheets}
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


def _rows(book: Any, title: str) -> Iterator[Row]:
    def cells_of(results: bool) -> Iterator[tuple[Any, ...]]:
        sheet = book(results)[title]
        sheet.reset_dimensions()  # some programs state too few rows, and the rest would be lost
        return islice(sheet.iter_rows(), 2 * MAX_ROWS)

    # openpyxl gives either formulas or their results, and most sheets need only one pass.
    results = cache(lambda: list(cells_of(True)))
    for number, cells in enumerate(cells_of(False)):
        shown = [
            _result(results()[number][n]) if cell.data_type == "f" else _shown(cell)
            for n, cell in enumerate(cells)
        ]
        if not all(map(is_blank, shown)):
            yield Row(f"row {number + 1}", shown)


def _result(cell: Any) -> str | Unclear:
    if cell.value is None and cell.data_type != "str":
        return Unclear(f"a formula without a result; save the file from Excel, or {_RETYPE}")
    return _shown(cell)


def _shown(cell: Any) -> str | Unclear:
    from openpyxl.utils.escape import unescape

    value = cell.value
    if value is None:
        return ""
    if cell.data_type == "e":
        return Unclear(f"Excel has the error {value} here; {_RETYPE}")
    if isinstance(value, str):
        return unescape(value)
    if isinstance(value, bool):
        return str(value).upper()
    if not isinstance(value, int | float):
        return Unclear(f"Excel holds a date or time ({value}), not its text; {_RETYPE}", str(value))
    if abs(value) >= 10**_EXACT_DIGITS:
        return Unclear(f"Excel keeps only {_EXACT_DIGITS} digits of this number; {_RETYPE}")
    plain = f"{value:.{_EXACT_DIGITS}g}"
    if cell.number_format.lower() in ("general", "@"):
        return plain
    if not (digits := _DIGITS.fullmatch(cell.number_format)):
        cause = f"Excel holds the number {plain} in the format {cell.number_format!r}; {_RETYPE}"
        return Unclear(cause, plain)
    whole, decimals, percent = digits.groups("")
    width = len(whole) + len(decimals) + bool(decimals)
    return f"{value * (100 if percent else 1):0{width}.{len(decimals)}f}{percent}"
