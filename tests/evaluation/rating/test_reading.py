import json
import random
import shutil

import pytest

from esc_models.evaluation.rating.key import read_key
from esc_models.evaluation.rating.reading import read_answers

CHOICES = {"A": 1, "B": -1, "tie": 0}


@pytest.fixture
def study(make):
    study, chance = make(), random.Random(0)
    study.fill(lambda *_: chance.choices(list(CHOICES), k=4))
    return study


def typed(rows):
    return {row[0]: [CHOICES[answer] for answer in row[4:8]] for row in rows[1:]}


def read(study, *paths):
    answers = read_answers(read_key(study.key), paths or [study.folder])
    return {code: list(row.values.values()) for code, row in answers.items()}


def respelled(rows, **spellings):
    return [[spellings.get(cell, cell) for cell in row] for row in rows]


SAVINGS = {
    "title": lambda rows: [["Ann's sheet, May"], [], *rows],
    "blank rows": lambda rows: [each for row in rows for each in (row, [], [""] * 9)],
    "sorted": lambda rows: [rows[0], *sorted(rows[1:])],
    "columns reversed": lambda rows: [row[::-1] for row in rows],
    "more columns": lambda rows: [["", *row, "Fluency notes"] for row in rows],
    "texts deleted": lambda rows: [[row[0], *row[4:8]] for row in rows],
    "case and spaces": lambda rows: [[f" {cell.swapcase()}\xa0" for cell in row] for row in rows],
    "bare headings": lambda rows: [[cell.split(" (")[0] for cell in rows[0]], *rows[1:]],
    "same": lambda rows: respelled(rows, A="reply A", B="b.", tie="Same"),
    "equals": lambda rows: respelled(rows, tie="="),
    "second header": lambda rows: [*rows[:5], rows[0][::-1], *(row[::-1] for row in rows[5:])],
    "note at the end": lambda rows: [*rows, ["Done, thanks!"]],
}


@pytest.mark.parametrize("saving", SAVINGS)
@pytest.mark.parametrize("form", [",", ";", "\t", "xlsx"])
def test_a_sheet_as_people_save_it_reads_like_a_clean_one(study, saving, form):
    rows = study.rows()
    if form == "xlsx":
        book = pytest.importorskip("openpyxl").Workbook()
        for row in SAVINGS[saving](rows):
            book.active.append(row)
        book.save(study.folder / "From Ann.XLSX")
        study.sheet().unlink()
    else:
        study.save(SAVINGS[saving](rows), delimiter=form)
        study.sheet().rename(study.folder / ("Ann.txt" if form == "\t" else "rater-7.csv"))
    assert read(study) == typed(rows)


def test_our_workbook_is_read_with_numbers_in_any_format_but_no_date(make, refusal, caplog):
    openpyxl = pytest.importorskip("openpyxl")
    study = make("--format", "xlsx", "--study", "ratings", "--raters", 1)
    book = openpyxl.load_workbook(file := study.folder / "rater-1.xlsx")
    sheet = book["rating"]
    for cell, value in zip(sheet[2][3:8], [1, 2.0, 3, "4", True], strict=True):
        cell.value = value
    sheet["E2"].number_format, sheet["F2"].number_format = "0.00", "#,##0"
    book.save(file)
    (study.folder / "~$rater-1.xlsx").write_text("Excel's lock")
    assert read(study) == {sheet["A2"].value: [1, 2, 3, 4, 1]}
    assert "left aside" not in caplog.text
    sheet["D2"].number_format = "d-mmm"
    book.save(file)
    error = refusal("report", study.key, file)
    assert "sheet 'rating', row 2, column 'empathy': Excel holds a date" in error


def changed(rows, row, column, value):
    rows[row][column] = value
    return rows


MISTAKES = {
    "row 4, column 'relevance': 'C' is none of A, B, tie": lambda r: changed(r, 3, 5, "C"),
    "row 4, column 'fluency': '1' is none of": lambda r: changed(r, 3, 4, "1"),
    "row 4, column 'item': 'BCDF' is no code": lambda r: changed(r, 3, 0, "BCDF"),
    "row 4, column 'item': '' is no code": lambda r: changed(r, 3, 0, ""),
    "also stands in row 2": lambda r: [*r, r[1]],
    "row 1: no column 'empathy'": lambda r: changed(r, 0, 6, "warmth"),
    "row 1: the column 'empathy' stands twice": lambda r: changed(r, 0, 8, "Empathy"),
    "no header with the column 'item'": lambda r: r[1:],
    "row 1: an item stands above the header": lambda r: [r[1], r[0], *r[2:]],
    "column 'reply A': not the reply": lambda r: changed(r, 3, 2, r[4][2]),
    "row 4: 10 cells where the header has 9": lambda r: [*r[:3], [*r[3][:5], *r[3][4:]], *r[4:]],
}


@pytest.mark.parametrize("cause", MISTAKES)
def test_a_mistake_is_named_with_its_place(study, refusal, cause):
    rows = [[cell.replace("\n", " ") for cell in row] for row in study.rows()]
    study.save(MISTAKES[cause](rows))
    error = refusal("report", study.key, study.folder)
    assert str(study.sheet()) in error
    assert cause in error


@pytest.mark.parametrize("grade", ["0", "6", "4.5", "-1", "45", "4-5", "1,000", "yes", "n/a"])
def test_a_grade_off_the_scale_is_refused(make, refusal, grade):
    study = make("--study", "ratings")
    study.fill(lambda *_: [3, grade, 3, 3, 1])
    error = refusal("report", study.key, study.folder)
    assert f"row 2, column 'coherence': {grade!r} is none of 1, 2, 3, 4, 5" in error


def test_no_sheet_counts_twice(study, refusal):
    assert "given twice" in refusal("report", study.key, study.folder, study.sheet())
    shutil.copy(study.sheet(), study.folder / "Ben.csv")
    error = refusal("report", study.key, study.folder)
    assert "Ben.csv, row 2, so one is a copy of rater 1's sheet" in error


@pytest.mark.parametrize("flags", [["--seed", 7], ["--study", "ratings"]])
def test_a_sheet_of_another_study_is_refused(study, make, refusal, flags):
    other = make(*flags, name="other")
    assert "of another study" in refusal("report", other.key, study.sheet())


def test_files_that_hold_no_answers_to_read_are_named(study, refusal, caplog):
    assert "no answers in any sheet" in refusal("report", study.key, study.sheet(2))
    assert "No such file" in refusal("report", study.key, study.folder / "gone.csv")
    (study.folder / "notes.txt").write_bytes("From Zoë".encode())
    assert read(study) == typed(study.rows())
    assert "left aside: notes.txt" in caplog.text
    (study.folder / "Ben.csv").write_bytes(study.sheet(2).read_text("utf-8").encode("utf-16"))
    assert "Ben.csv, byte 0: not UTF-8" in refusal("report", study.key, study.folder)
    (study.folder / "Ann.ods").touch()
    assert "Ann.ods: .ods files are not read" in refusal("report", study.key, study.folder)


def test_a_key_that_is_not_ours_is_refused(study, refusal):
    assert "give the key first" in refusal("report", study.sheet(), study.key)
    stored = json.loads(study.key.read_text())
    for change, cause in [
        ({"format_version": 3}, "upgrade esc-models"),
        ({"systems": ["renamed", "base"]}, "not a key"),
        ({"entries": []}, "not a key"),
    ]:
        study.key.write_text(json.dumps(stored | change))
        assert cause in refusal("report", study.key, study.folder)
