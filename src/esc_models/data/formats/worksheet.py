"""One Excel sheet's rows, with each cell as the text that it shows. Importing it takes openpyxl.

openpyxl's public rows are padded to their last styled cell, up to 16,384 of them, and do not say
whether they are hidden. So this drives the parser under them, and pyproject.toml caps the version.
python-calamine gives no hidden rows or number formats, and reads errors as empty cells.
"""

import re
from collections.abc import Iterator
from typing import Any

from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.utils.escape import unescape
from openpyxl.worksheet._reader import FORMULA_TAG, WorkSheetParser

from esc_models.data.formats.cells import Unclear
from esc_models.data.formats.header import Row, is_blank

_DIGITS = re.compile(r"(0+)(?:\.(0+))?(%?)")
_EXACT_DIGITS = 15
_RETYPE = "format the cell as text and type it again"
# Filled columns beyond these move up to them, so that a note far to the right widens no row.
_NEAR_COLUMNS = 64


class _Parser(WorkSheetParser):
    def parse_cell(self, element: Any) -> dict[str, Any]:
        """A formula gives its saved result, and keeps its type only if it has none."""
        cell = super().parse_cell(element)
        unsaved = cell["value"] is None and cell["data_type"] != "str"
        if unsaved and element.find(FORMULA_TAG) is not None:
            cell["data_type"] = "f"
        return cell


def sheet_rows(sheet: Any) -> Iterator[Row]:
    """Those of a read-only sheet that are not empty. A hidden sheet's are all hidden."""
    book, positions = sheet.parent, {n + 1: n for n in range(_NEAR_COLUMNS)}
    with sheet._get_source() as source:
        parser = _Parser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for number, cells in parser.parse():
            look = parser.row_dimensions.pop(str(number), {})
            filled = {
                positions.setdefault(cell["column"], len(positions)): shown
                for cell in cells
                if not is_blank(shown := _shown(ReadOnlyCell(sheet, **cell)))
            }
            if filled:
                hidden = look.get("hidden") in ("1", "true") or float(look.get("ht", 1)) == 0
                yield Row(
                    f"row {number}",
                    [filled.get(n, "") for n in range(max(filled) + 1)],
                    hidden or sheet.sheet_state != "visible",
                )


def _shown(cell: Any) -> str | Unclear:
    value = cell.value
    if cell.data_type == "f":
        return Unclear(f"a formula without a result; save the file from Excel, or {_RETYPE}")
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
