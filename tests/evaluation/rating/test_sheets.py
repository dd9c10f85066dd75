import codecs
import json
import re
import sys
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models.data.corpora.sample import SAMPLE_DIALOGUES
from esc_models.data.corpus import read_corpus
from esc_models.data.protocols import cut_examples
from esc_models.evaluation.rating.cells import conversation_cell, reply_cell


def entries(study):
    return json.loads(study.key.read_text())["entries"]


def test_sheets_give_away_no_system_example_or_order(make, system):
    ours, base = system("ours", prediction="One."), system("base", prediction="Two.")
    study = make(systems=[ours, base])
    files = sorted(study.folder.iterdir())
    assert [f.name for f in files] == ["instructions.txt", *(f"rater-{n}.csv" for n in (1, 2, 3))]
    assert not any(re.search(r"\bours|base|test-\d", file.read_text("utf-8")) for file in files)
    assert "distressing" in files[0].read_text()
    assert study.sheet().read_bytes().startswith(codecs.BOM_UTF8)
    sheets = [study.rows(rater)[1:] for rater in (1, 2, 3)]
    assert len({tuple(row[1] for row in rows) for rows in sheets}) == 3
    assert len({frozenset(row[1] for row in rows) for rows in sheets}) == 1
    for rows in sheets:
        assert Counter(row[2] for row in rows) == {"Supporter: One.": 5, "Supporter: Two.": 5}
        assert all(re.fullmatch(r"[^\dAEIOU]{4}-[^\dAEIOU]{4}", row[0]) for row in rows)
    # What one rater sees as A, the next sees as B.
    assert {(r[1], r[2]) for r in sheets[0]} == {(r[1], r[3]) for r in sheets[1]}


def test_only_their_owner_can_read_the_sheets_and_the_key(make):
    study = make()
    assert [file.stat().st_mode & 0o077 for file in (study.sheet(), study.key)] == [0, 0]


def test_the_first_system_is_not_the_reply_that_comes_again(make, caplog):
    rows = make(systems=["ours", "base", "other"]).rows()[1:]
    assert len({reply for row in rows for reply in row[2:4]}) == 2 * len(rows) == 40
    assert set(Counter(row[1].split()[-1] for row in rows).values()) == {2}
    assert not caplog.text


def test_a_reply_that_must_come_again_is_pointed_out(make, system, caplog):
    make(systems=[system(name, turns=1) for name in ("ours", "base", "other")])
    assert "tell ours by its reply coming again, in 10 of a sheet's 20 rows" in caplog.text


def test_rows_with_one_reply_twice_are_counted(make, system, caplog):
    twin = system("twin", turns=1, prediction="OURS answers turn 0 of 3")
    make("--sample", 12, systems=[system("ours", turns=1), twin])
    assert "the same in 1 of a sheet's 12 rows" in caplog.text


def test_the_seed_decides_the_sample_and_no_two_studies_share_a_code(make):
    one, same = make(name="one"), make(name="same")
    seeded, graded = make("--seed", 1, name="seeded"), make("--study", "ratings", name="graded")
    assert one.key.read_bytes() == same.key.read_bytes()
    assert one.sheet().read_bytes() == same.sheet().read_bytes()
    samples = [{e["example"] for e in entries(study).values()} for study in (one, graded, seeded)]
    assert samples[0] == samples[1] != samples[2]
    rival = make(systems=["ours", "other"], name="rival")
    assert not any(entries(one).keys() & entries(study).keys() for study in (graded, rival))


@pytest.mark.parametrize(
    ("size", "expected"), [(12, {1: 12}), (15, {1: 9, 2: 3}), (10**30, {2: 12})]
)
def test_a_dialogue_gives_a_second_example_only_when_all_have_given_one(
    make, caplog, size, expected
):
    drawn = entries(make("--sample", size, "--raters", 1)).values()
    assert Counter(Counter(entry["dialogue"] for entry in drawn).values()) == expected
    assert len({entry["example"] for entry in drawn}) == len(drawn)
    assert ("only 12 dialogues" in caplog.text) == (size > 12)


def test_a_system_without_capitals_is_pointed_out(make, system, caplog):
    make(systems=["ours", system("kemp", prediction="i am sorry .")])
    assert "replies of kemp from the others" in caplog.text


@given(st.lists(st.sampled_from([*"=+-@ \t\r\n,;|\"'a1\x00\uffff\ud800", "_x0041_"])).map("".join))
def test_no_cell_opens_a_formula_whatever_separator_the_file_is_opened_with(text):
    for cell in (reply_cell(text), conversation_cell(text, [("seeker", text)])):
        assert not re.search("[\x00-\x09\x0b-\x1f\uffff\ud800]|_x0041_", cell)
        for piece in re.split("[,;|\t\n]", cell):
            assert not piece.lstrip(" \"'").startswith(tuple("=+-@"))


def test_a_workbook_holds_only_text_that_excel_can_take(make, system):
    openpyxl = pytest.importorskip("openpyxl")
    context = [{"role": "user", "content": "=" + "😟" * 20_000 + " The end."}]
    ours = system("ours", 1, 1, prediction=" =SUM(A1)\x01\ufffe", context=context)
    base = system("base", 1, 1, prediction="The start. " + "😟" * 20_000)
    study = make("--format", "xlsx", "--raters", 1, systems=[ours, base])
    book = openpyxl.load_workbook(study.folder / "rater-1.xlsx")
    cells = book["rating"][2][:4]
    assert {cell.data_type for cell in cells} == {"s"}
    assert all(len(cell.value.encode("utf-16-le")) <= 2 * 32_767 for cell in cells)
    assert re.fullmatch(r"\[cut\] 😟+ The end\.", cells[1].value)
    short, long = sorted(cell.value for cell in cells[2:])
    assert short == "Supporter: =SUM(A1)"
    assert re.fullmatch(r"Supporter: The start\. 😟+ \[cut\]", long)
    assert "distressing" in book["instructions"]["A2"].value


def test_nothing_is_overwritten_and_the_key_is_never_handed_out(make, system, refusal, tmp_path):
    study = make()
    before = {file: file.read_bytes() for file in [study.key, *study.folder.iterdir()]}
    start, new = ["sheets", system("ours"), system("other"), "--output_dir"], tmp_path / "new"
    assert "someone's answers" in refusal(*start, study.folder, "--key", tmp_path / "new.json")
    assert "the only key" in refusal(*start, new, "--key", study.key)
    assert "raters would get it" in refusal(*start, new, "--key", new / "key.json")
    assert before == {file: file.read_bytes() for file in before}
    assert not new.exists()


def test_a_missing_openpyxl_leaves_nothing_in_the_way(make, system, refusal, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    files, flags = [system("ours"), system("base")], ["--output_dir", tmp_path / "study"]
    assert "pip install openpyxl" in refusal("sheets", *files, *flags, "--format", "xlsx")
    assert make().sheet().exists()


def test_systems_that_cannot_be_rated_together_are_refused(system, refusal, tmp_path):
    ours, start = system("ours"), ["sheets", "--output_dir", tmp_path / "study"]
    assert "24 replies against 22" in refusal(*start, ours, system("short", 11))
    assert "--study ratings" in refusal(*start, ours)
    assert "a has 2 runs" in refusal(*start, f"a={ours}", f"a={system('base')}")
    assert "limit is 200,000" in refusal(*start, ours, system("base"), "--raters", 10**6)
    bare = [system(name, context="Hello") for name in ("one", "two")]
    assert "--data PATH" in refusal(*start, *bare)
    openings = [system(name, context=[]) for name in ("one", "two")]
    assert "nothing to rate" in refusal(*start, *openings)


def test_the_conversation_comes_from_any_system_that_has_it(make, system):
    row = make(systems=[system("ours", context=None), "base"]).rows()[1]
    turn, dialogue = re.findall(r"\d+", row[2])
    assert row[1] == f"Situation: Out of work.\nSeeker: Turn {turn} of dialogue {dialogue}"


@pytest.mark.parametrize("by_id", [True, False])
def test_the_conversation_is_found_in_the_corpus(make, refusal, tmp_path, by_id):
    dialogues = read_corpus(SAMPLE_DIALOGUES)["validation"]
    examples = {e.id: e for dialogue in dialogues for e in cut_examples(dialogue, "merged")}
    lines = [
        {"prediction": id, "reference": e.reply.lower(), "id": id if by_id else None}
        for id, e in examples.items()
    ]
    file = tmp_path / "old.jsonl"
    file.write_text(json.dumps(lines[::-1] if by_id else lines))
    flags = ["--study", "ratings", "--data", SAMPLE_DIALOGUES]
    error = refusal("sheets", file, "--output_dir", tmp_path / "wrong", *flags, "--split", "train")
    assert "reply 1: the reference is" in error
    study = make(*flags, "--split", "validation", "--sample", 4, systems=[file])
    shown = [(examples[row[2].removeprefix("Supporter: ")], row[1]) for row in study.rows()[1:]]
    assert len({example.dialogue.id for example, _ in shown}) == 4
    for example, conversation in shown:
        assert conversation.endswith(f"Seeker: {example.context[-1].text}")
