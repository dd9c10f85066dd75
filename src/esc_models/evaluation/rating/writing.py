"""The folder to hand out, with a sheet for each rater and their instructions, and the key."""

import csv
import textwrap
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cache
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.core.files import is_occupied, staged
from esc_models.core.outputs import only_writer
from esc_models.evaluation.rating.cases import Case
from esc_models.evaluation.rating.cells import conversation_cell, reply_cell
from esc_models.evaluation.rating.key import Key
from esc_models.evaluation.rating.studies import STUDIES, Study, instructions

INSTRUCTIONS = "instructions.txt"
ITEM = "item"


def check_places(folder: Path, key_file: Path) -> None:
    if is_occupied(folder):
        raise InputError(
            f"{folder}: exists already, and may hold someone's answers; choose a new --output_dir"
        )
    if key_file.resolve().is_relative_to(folder.resolve()):
        raise InputError(f"{key_file}: the raters would get it with {folder}; put --key elsewhere")
    if key_file.exists() or folder.resolve().is_relative_to(key_file.resolve()):
        raise InputError(
            f"{key_file}: exists already, and may be the only key to earlier sheets; "
            "choose another --key or --output_dir"
        )


def write_study(key: Key, cases: Sequence[Case], folder: Path, key_file: Path, form: str) -> None:
    """`form` is csv or xlsx. No file appears until all are written."""
    study, examples = STUDIES[key.study], {case.example: case for case in cases}
    header = [ITEM, "conversation", *study.replies, *(a.heading for a in study.aspects), "comment"]
    blanks = [""] * (len(study.aspects) + 1)

    @cache
    def conversation(example: str) -> str:
        return conversation_cell(examples[example].situation, examples[example].messages)

    with only_writer(folder), ExitStack() as drafts:
        check_places(folder, key_file)
        for rater, entries in key.by_rater().items():
            rows = [
                [code, conversation(entry.example), *map(reply_cell, entry.replies), *blanks]
                for code, entry in entries.items()
            ]
            draft = drafts.enter_context(staged(folder / f"rater-{rater}.{form}", private=True))
            if form == "xlsx":
                _write_workbook(draft, [header, *rows], study)
            else:
                _write_csv(draft, [header, *rows])
        text = "\n\n".join(textwrap.fill(paragraph, 80) for paragraph in instructions(study))
        drafts.enter_context(staged(folder / INSTRUCTIONS)).write_text(text + "\n", "utf-8")
        drafts.enter_context(staged(key_file, private=True)).write_text(key.to_json(), "utf-8")


def _write_csv(path: Path, rows: Sequence[Sequence[str]]) -> None:
    # Excel takes a file without the byte-order mark to be in the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)


def _write_workbook(path: Path, rows: Sequence[Sequence[str]], study: Study) -> None:
    try:
        from openpyxl import Workbook
        from openpyxl.styles import Alignment, Font
        from openpyxl.worksheet.datavalidation import DataValidation
    except ImportError as error:
        raise InputError(
            "--format xlsx needs openpyxl; run `pip install openpyxl`, or use --format csv"
        ) from error
    book = Workbook()
    sheet, advice = book.active, book.create_sheet("instructions")
    sheet.title, sheet.freeze_panes = "rating", "A2"
    for row in rows:
        sheet.append([text or None for text in row])
    for paragraph in instructions(study):
        advice.append([paragraph])
    advice.column_dimensions["A"].width = 100
    widths = [13, 80, *(36 for _ in study.replies), *(13 for _ in study.aspects), 30]
    for heading, width in zip(sheet[1], widths, strict=True):
        heading.font = Font(bold=True)
        sheet.column_dimensions[heading.column_letter].width = width
    for heading, aspect in zip(sheet[1][2 + len(study.replies) : -1], study.aspects, strict=True):
        offered = ",".join(aspect.scale.answers)
        choices = DataValidation("list", formula1=f'"{offered}"', allow_blank=True)
        choices.add(f"{heading.column_letter}2:{heading.column_letter}{len(rows)}")
        sheet.add_data_validation(choices)
    # At the bottom, a reply stands beside the message that it answers.
    wrapped = Alignment(wrap_text=True, vertical="bottom")
    for cells in [*sheet.iter_rows(), *advice.iter_rows()]:
        for cell in cells:
            cell.alignment = wrapped
    book.save(path)
