"""The folder to hand out, with a sheet for each rater and their instructions, and the key."""

import csv
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import cache
from itertools import groupby
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.core.files import is_occupied, staged
from esc_models.core.outputs import only_writer
from esc_models.evaluation.rating.cases import Case
from esc_models.evaluation.rating.cells import conversation_cell, reply_cells
from esc_models.evaluation.rating.key import Entry, Key
from esc_models.evaluation.rating.studies import Aspect, Study, instructions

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
    study, examples = key.layout(), {case.example: case for case in cases}
    headings = [aspect.heading for aspect in study.aspects]
    header = [ITEM, *study.context, *study.replies, *headings, study.remarks]
    blanks = [""] * (len(study.aspects) + 1)

    @cache
    def conversation(example: str) -> str:
        return conversation_cell(examples[example].situation, examples[example].messages)

    with only_writer(folder), ExitStack() as drafts:
        check_places(folder, key_file)
        for rater, entries in key.by_rater().items():
            rows = [[*texts, *blanks] for texts in _texts(entries, conversation)]
            draft = drafts.enter_context(staged(folder / f"rater-{rater}.{form}", private=True))
            if form == "xlsx":
                _write_workbook(
                    draft, [header, *rows], study, list(map(key.asked, entries.values()))
                )
            else:
                _write_csv(draft, [header, *rows])
        text = "\n\n".join(textwrap.fill(paragraph, 80) for paragraph in instructions(study))
        drafts.enter_context(staged(folder / INSTRUCTIONS)).write_text(text + "\n", "utf-8")
        drafts.enter_context(staged(key_file, private=True)).write_text(key.to_json(), "utf-8")


def _texts(entries: Mapping[str, Entry], conversation: Callable[[str], str]) -> Iterator[list[str]]:
    """Each row's cells before the answers. Seekers get numbers, since an id may say too much."""
    seekers: dict[str, int] = {}
    for code, entry in entries.items():
        context = [conversation(entry.example) if entry.replies else ""]
        if entry.letters:
            number = seekers.setdefault(entry.dialogue, len(seekers) + 1)
            context.insert(0, f"Seeker {number}: {' or '.join(entry.letters)}")
        yield [code, *context, *reply_cells(entry)]


def _write_csv(path: Path, rows: Sequence[Sequence[str]]) -> None:
    # Excel takes a file without the byte-order mark to be in the system's code page.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file).writerows(rows)


def _write_workbook(
    path: Path, rows: Sequence[Sequence[str]], study: Study, asked: Sequence[Sequence[Aspect]]
) -> None:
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
    texts = [16, 50, 60] if len(study.context) > 1 else [80, *(36 for _ in study.replies)]
    widths = [13, *texts, *(13 for _ in study.aspects), 30]
    for heading, width in zip(sheet[1], widths, strict=True):
        heading.font = Font(bold=True)
        sheet.column_dimensions[heading.column_letter].width = width
    answers = zip(study.aspects, sheet[1][1 + len(texts) : -1], strict=True)
    columns = {aspect.name: heading.column_letter for aspect, heading in answers}
    for offered, ranges in _offers(asked, columns).items():
        sheet.add_data_validation(
            DataValidation(
                "list", formula1=f'"{offered}"', allow_blank=True, sqref=" ".join(ranges)
            )
        )
    # At the bottom, a reply stands beside the message that it answers.
    wrapped = Alignment(wrap_text=True, vertical="bottom")
    for cells in [*sheet.iter_rows(), *advice.iter_rows()]:
        for cell in cells:
            cell.alignment = wrapped
    book.save(path)


def _offers(asked: Sequence[Sequence[Aspect]], columns: Mapping[str, str]) -> dict[str, list[str]]:
    """The ranges of cells that offer each list of answers, given what each row asks."""
    ranges: dict[str, list[str]] = {}
    last = 1
    for aspects, rows in groupby(asked):
        first, last = last + 1, last + len(list(rows))
        for aspect in aspects:
            column, offered = columns[aspect.name], ",".join(aspect.scale.answers)
            ranges.setdefault(offered, []).append(f"{column}{first}:{column}{last}")
    return ranges
