import datetime
import sys
import zipfile

import pytest

from esc_models.core.errors import InputError
from esc_models.data.corpus import read_corpus
from esc_models.data.formats import records
from esc_models.data.formats.layout import Layout
from esc_models.data.formats.workbook import open_workbook

openpyxl = pytest.importorskip("openpyxl")

HEADER = ["Dialogue ID", "Speaker", "Text"]
ROWS = [HEADER, [1, "seeker", "NA"], [1, "supporter", "007"]]


@pytest.fixture
def save(tmp_path):
    def save(number_format=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for title, rows in sheets.items():
            sheet = book.create_sheet(title)
            for row in rows:
                sheet.append(row)
        if number_format:
            sheet["C2"].number_format = number_format
        book.save(tmp_path / "log.xlsx")
        return tmp_path / "log.xlsx"

    return save


def texts(file, **layout):
    corpus = read_corpus(file, layout=Layout(**layout))
    return {s: [[u.text for u in d.utterances] for d in each] for s, each in corpus.items()}


def rewrite(file, old, new):
    """For what Excel and other programs write, and openpyxl does not."""
    with zipfile.ZipFile(file) as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert old in parts["xl/worksheets/sheet1.xml"]
    with zipfile.ZipFile(file, "w") as archive:
        for name, content in parts.items():
            archive.writestr(name, content.replace(old, new))
    return file


def test_the_sheet_with_the_columns_is_read_from_its_header_on(save, caplog):
    log = [["Our log"], [], *([None, *row] for row in ROWS[:2]), [], [None, None, *ROWS[2][1:]]]
    file = save(Notes=[["Exported in May"]], Log=log, Empty=[])
    (file.parent / "~$log.xlsx").write_text("Excel's lock")
    assert texts(file) == texts(file.parent) == {"train": [["NA", "007"]]}
    assert read_corpus(file)["train"][0].origin == f"{file}, sheet 'Log', row 4"
    assert "left aside: ['Notes']" in caplog.text


@pytest.mark.parametrize(
    ("value", "number_format", "shown"),
    [
        (7, None, "7"),
        (7, "000", "007"),
        (0.1 + 0.2, None, "0.3"),
        (2.5, "0.00", "2.50"),
        (1, "0%", "100%"),
        (True, None, "TRUE"),
        ("one_x000D_\ntwo", None, "one two"),
    ],
)
def test_a_cell_is_the_text_that_excel_shows(save, value, number_format, shown):
    assert texts(save(number_format, Log=[HEADER, [1, "user", value]])) == {"train": [[shown]]}


@pytest.mark.parametrize(
    ("value", "number_format", "cause"),
    [
        (datetime.date(2024, 1, 2), None, "a date or time"),
        (5, '"£"#,##0', "the number 5 in the format"),
        (10**17, None, "only 15 digits"),
        ("=A2", None, "a formula without a result"),
        ("#NAME?", None, "the error #NAME"),
    ],
)
def test_a_cell_whose_text_is_lost_is_refused_only_where_it_is_read(
    save, value, number_format, cause
):
    with pytest.raises(InputError, match=f"log.xlsx, sheet 'Log', row 2, Text: .*{cause}"):
        texts(save(number_format, Log=[HEADER, [1, "user", value]]))
    assert texts(save(Log=[[*HEADER, "Note"], [1, "user", "Hi", value]])) == {"train": [["Hi"]]}


def test_dates_can_be_dialogues_ids(save):
    rows = [[datetime.date(2024, 1, day), "user", str(day)] for day in (1, 2, 1)]
    assert texts(save(Log=[HEADER, *rows])) == {"train": [["1", "1"], ["2"]]}


def test_a_formula_gives_its_saved_result(save):
    file = save(Log=[HEADER, [1, "user", "=6*7"]])
    assert texts(rewrite(file, b"</f><v />", b"</f><v>42</v>")) == {"train": [["42"]]}


def test_rows_beyond_a_sheets_stated_size_are_not_lost(save):
    assert texts(rewrite(save(Log=ROWS), b"A1:C3", b"A1:C2")) == {"train": [["NA", "007"]]}


def hide(file, *numbers):
    for number in numbers:
        rewrite(file, b'<row r="%d"' % number, b'<row r="%d" hidden="1"' % number)
    return file


def test_hidden_rows_are_named_and_need_a_choice(save, caplog):
    rows = [[name, "user", text] for name, text in zip("11223", "abcde", strict=True)]
    file = hide(save(Log=[HEADER, *rows]), 2, 3, 5)
    named = "sheet 'Log': 3 row(s) hidden or filtered out (2-3, 5)"
    with pytest.raises(InputError, match=r"--hidden_rows skip, .* --hidden_rows read") as refusal:
        texts(file)
    assert named in str(refusal.value)
    assert texts(file, hidden_rows="read") == {"train": [["a", "b"], ["c", "d"], ["e"]]}
    assert texts(file, hidden_rows="skip") == {"train": [["c"], ["e"]]}
    assert f"{named} are left out" in caplog.text
    with pytest.raises(InputError, match="--hidden_rows is skip or read, not 'no'"):
        texts(file, hidden_rows="no")


def test_a_skipped_row_still_gives_its_id_and_split_to_the_rows_under_it(save):
    rows = [[1, "user", "a"], [2, "nobody", "#N/A", "test"], [None, "user", "b"]]
    file = hide(save(Log=[[*HEADER, "Split"], *rows]), 3)
    assert texts(file, hidden_rows="skip") == {"train": [["a"]], "test": [["b"]]}


def test_a_hidden_sheets_rows_are_hidden(save):
    book = openpyxl.load_workbook(file := save(Train=ROWS, Test=ROWS))
    book["Test"].sheet_state = "hidden"
    book.save(file)
    with pytest.raises(InputError, match=r"sheet 'Test': 2 row\(s\) hidden"):
        texts(file)
    assert texts(file, hidden_rows="skip") == {"train": [["NA", "007"]]}


def test_rows_are_as_wide_as_what_they_fill(save):
    file = rewrite(save(Log=ROWS), b"</row>", b'<c r="XFD1" s="0"/></row>')
    note = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    with open_workbook(rewrite(file, b"</sheetData>", note)) as sheets:
        assert [len(row.cells) for row in sheets["Log"]] == [3, 3, 3, 65]


def test_several_sheets_are_splits_or_need_a_choice(save):
    assert texts(save(Train=ROWS, Test=ROWS[:2])) == {"train": [["NA", "007"]], "test": [["NA"]]}
    file = save(May=ROWS, June=ROWS[:2])
    assert texts(file, sheet="june") == {"train": [["NA"]]}
    with pytest.raises(InputError, match=r"\['May', 'June'\] all hold dialogues; .*--sheet"):
        texts(file)
    with pytest.raises(InputError, match=r"no sheet 'July'; the sheets are \['May', 'June'\]"):
        texts(file, sheet="July")


def test_a_missing_column_is_told_of_the_likeliest_sheet(save):
    file = save(Notes=[["a", "b", "c", "d"]], Log=[["Title"], ["Chat", "Speaker", "Text"]])
    with pytest.raises(InputError, match="sheet 'Log', row 2: no column 'dialogue_id'"):
        texts(file)


def test_what_is_no_workbook_is_told(save, tmp_path):
    file = save(Log=ROWS)
    file.write_bytes(file.read_bytes()[:500])
    with pytest.raises(InputError, match="not an Excel workbook, or damaged"):
        texts(file)
    with pytest.raises(InputError, match=r"\.xls files are not read; save it as \.xlsx"):
        texts(file.rename(tmp_path / "log.xls"))
    with pytest.raises(InputError, match="No such file"):
        texts(file)


def test_a_workbook_is_limited_by_its_unpacked_size(save, monkeypatch):
    file = save(Log=ROWS)
    monkeypatch.setattr(records, "MAX_FILE_BYTES", file.stat().st_size)
    with pytest.raises(InputError, match="unpacked: larger than the limit"):
        texts(file)


def test_without_openpyxl_the_message_names_its_command(save, monkeypatch):
    file = save(Log=ROWS)
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match="pip install openpyxl"):
        texts(file)
