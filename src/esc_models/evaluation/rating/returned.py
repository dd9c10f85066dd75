"""The tables in the files and folders that raters send back."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.data.formats.delimited import split_table
from esc_models.data.formats.folders import DELIMITED_SUFFIXES, EXCEL_SUFFIXES, visible_in
from esc_models.data.formats.header import Row
from esc_models.data.formats.layout import name_key
from esc_models.data.formats.records import read_text
from esc_models.data.formats.workbook import open_workbook, refuse_other_spreadsheets
from esc_models.evaluation.rating.studies import STUDIES
from esc_models.evaluation.rating.writing import INSTRUCTIONS, ITEM

logger = logging.getLogger(__name__)

_ASPECTS = {
    name_key(name)
    for study in STUDIES.values()
    for aspect in study.aspects
    for name in (aspect.name, aspect.heading)
}


@dataclass(frozen=True)
class Table:
    """`source` is its file, or its sheet in a workbook, and `above` the rows over its header."""

    source: str
    above: list[Row]
    header: Row
    rows: list[Row]
    delimited: bool


def read_tables(paths: Sequence[Path]) -> Iterator[Table]:
    seen: dict[Path, Path] = {}
    for file in (file for path in paths for file in (_files(path) if path.is_dir() else [path])):
        if (real := file.resolve()) in seen:
            raise InputError(f"{file}: given twice, first as {seen[real]}; give each sheet once")
        seen[real] = file
        if file.name == INSTRUCTIONS:
            continue
        refuse_other_spreadsheets(file)
        tables = _of_workbook(file) if file.suffix.lower() in EXCEL_SUFFIXES else _of_text(file)
        if not tables:
            raise InputError(
                f"{file}: no header with the column {ITEM!r} and the questions' columns; "
                "put it back on top, or leave this file out if it is no rating sheet"
            )
        yield from tables


def is_header(row: Row) -> bool:
    names = set(map(name_key, row.names))
    return ITEM in names and bool(names & _ASPECTS)


def _files(folder: Path) -> list[Path]:
    entries = visible_in(folder)
    files = list(filter(_may_be_sheet, entries))
    if aside := [e.name for e in entries if e not in files and e.name != INSTRUCTIONS]:
        logger.warning("%s: left aside: %s", folder, ", ".join(aside))
    if not files:
        raise InputError(f"{folder}: no sheet (.csv, .tsv or .xlsx) in this folder")
    return files


def _may_be_sheet(entry: Path) -> bool:
    if not entry.is_file():
        return False
    refuse_other_spreadsheets(entry)
    suffix = entry.suffix.lower()
    # Excel saves tab-separated text as .txt.
    is_table = suffix == ".txt" and bool(_of_text(entry))
    return is_table or suffix in (*DELIMITED_SUFFIXES, *EXCEL_SUFFIXES)


def _of_text(file: Path) -> list[Table]:
    parts = split_table(read_text(file), is_header, str(file))
    return [Table(str(file), *parts, delimited=True)] if parts else []


def _of_workbook(file: Path) -> list[Table]:
    with open_workbook(file) as opened:
        sheets = {title: list(rows) for title, rows in opened.items()}
    tables, aside = [], []
    for title, rows in sheets.items():
        start = next((n for n, row in enumerate(rows) if is_header(row)), None)
        if start is not None:
            source = f"{file}, sheet {title!r}"
            tables.append(Table(source, rows[:start], rows[start], rows[start + 1 :], False))
        elif rows and title != Path(INSTRUCTIONS).stem:
            aside.append(title)
    if tables and aside:
        logger.warning("%s: sheets without the columns, left aside: %.200r", file, aside)
    return tables
