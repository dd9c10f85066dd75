import json
import re
from collections import Counter
from pathlib import Path

import pytest

from esc_models.evaluation.rating.key import read_key

HEADER = [
    *("item", "conversation", "seeker", "reply"),
    *("mark (good/generic/wrong)", "preference (letter/tie)", "note"),
]


@pytest.fixture
def talks(tmp_path):
    """Writes a file as `converse` does, with as many turns for each seeker as `turns` says."""

    def talks(name, turns=(2, 2, 2, 2), change=lambda lines: lines, reply=None):
        lines = [{"id": f"tuning-{s}", "messages": []} for s in range(len(turns))]
        lines[0]["situation"] = "Out of work."
        for seeker, line in enumerate(lines):
            for turn in range(1, turns[seeker] + 1):
                text = reply or f"{name.upper()} answers {turn} of {seeker}"
                hidden = {"strategy": "Question", "stand_in": "unsafe", "crisis": True}
                line["messages"] += [
                    {"role": "user", "content": f"Line {turn} of {seeker}"},
                    {"role": "assistant", "content": text, **hidden},
                ]
        file = tmp_path / f"{name}.jsonl"
        file.write_text("".join(json.dumps(line) + "\n" for line in change(lines)))
        return file

    return talks


def fill(study, rater, mark=lambda *_: "good", prefer=lambda *_: None, note=lambda *_: ""):
    """A simulated rater, who knows of the systems only what the sheet shows.

    `mark` and `note` get a system, a seeker and a turn; `prefer` a seeker and two systems.
    """
    header, *rows = study.rows(rater)
    systems = {}
    for row in rows:
        letters = row[1].split(": ")[1].split(" or ")
        if row[2]:
            _, system, _, turn, _, seeker = row[3].lower().split()
            systems[letters[0]], reply = system, (system, int(seeker), int(turn))
            row[4], row[-1] = mark(*reply), note(*reply)
        else:
            pair = {systems[letter]: letter for letter in letters}
            row[5] = pair.get(prefer(int(seeker), set(pair)), "tie")
    study.save([header, *rows], rater)
    return [header, *rows]


def test_a_seekers_conversations_stand_together_and_give_no_system_away(make, talks):
    ours, base = talks("ours", [2], reply="=1+1"), talks("base", [2], reply="-2")
    study = make("--raters", 2, systems=[ours, Path(f"plain={base}")])
    (header, *rows), others = study.rows(), study.rows(2)[1:]
    a, b, first = rows[0][3], rows[2][3], "Situation: Out of work.\nSeeker: Line 1 of 0"
    assert header == HEADER
    assert [row[1:4] for row in rows] == [
        ["Seeker 1: A", first, a],
        ["Seeker 1: A", "Seeker: Line 2 of 0", a],
        ["Seeker 1: B", first, b],
        ["Seeker 1: B", "Seeker: Line 2 of 0", b],
        ["Seeker 1: A or B", "", "Which conversation do you prefer: A, B or tie?"],
    ]
    assert {a, b} == {"Supporter: =1+1", "Supporter: -2"}
    assert (others[0][3], others[2][3]) == (b, a)
    for file in study.folder.iterdir():
        assert not re.search(r"\bours|base|plain|tuning|Question|unsafe", file.read_text("utf-8"))
    assert read_key(study.key).systems == ["ours", "plain"]


def test_raters_get_the_same_seekers_in_their_own_order_with_places_balanced(make, talks):
    files = [talks(name, [1] * 9) for name in ("ours", "base", "best")]
    study, again = (make("--sample", 6, systems=files, name=name) for name in ("one", "again"))
    assert study.key.read_bytes() == again.key.read_bytes()
    firsts = [[row[3].split() for row in study.rows(rater)[1::6]] for rater in (1, 2, 3)]
    orders = [tuple(words[-1] for words in sheet) for sheet in firsts]
    assert (len(set(orders)), len(set(map(frozenset, orders))), len(set(orders[0]))) == (3, 1, 6)
    for sheet in firsts:
        assert Counter(words[1] for words in sheet) == {"OURS": 2, "BASE": 2, "BEST": 2}
    assert len({tuple(words) for sheet in firsts for words in sheet}) == 18


def test_marks_and_preferences_come_back_as_counted_by_hand(make, talks, report):
    study = make("--raters", 2, systems=[talks("ours"), talks("base")])

    def strict(system, seeker, turn):
        return "generic" if system == "base" else "wrong" if (seeker, turn) == (3, 2) else "good"

    def mild(system, seeker, turn):
        return "generic" if system == "base" and turn == 1 else "good"

    fill(study, 1, strict, lambda s, _: ["ours", "ours", "ours", "base"][s], lambda *_: "Hm, no")
    fill(study, 2, mild, lambda s, _: ["ours", None, "base", "base"][s])
    results = report(study)
    assert [(r["answered"], r["asked"]) for r in results["raters"]] == [(20, 20), (20, 20)]
    # Seeker 3 is drawn 0 times in 32% of resamples, 3 times or more in 5%, and 4 times in 0.4%.
    assert results["shares"]["ours"] == {
        **{"seekers": 4, "replies": 8},
        "good": {"share": 15 / 16, "interval": [13 / 16, 1]},
        "generic": {"share": 0, "interval": [0, 0]},
        "wrong": {"share": 1 / 16, "interval": [0, 3 / 16]},
    }
    # The seekers are alike, so only a bootstrap of single replies would vary.
    assert results["shares"]["base"]["good"] == {"share": 0.25, "interval": [0.25, 0.25]}
    # Of 256 draws from (1, 1, 0, -1), 5 sum to -3 or less, 19 to -2 or less, and 16 to 4.
    assert results["preferences"]["ours"]["base"] == {
        **{"seekers": 4, "win": 2, "tie": 1, "lose": 1, "p_value": 1},
        **{"lead": 0.25, "interval": [-0.5, 1], "votes": {"win": 4, "tie": 1, "lose": 3}},
    }
    chance = (19**2 + 12**2 + 1) / 32**2
    kappa = pytest.approx((11 / 16 - chance) / (1 - chance))
    assert results["agreement"]["mark"] == {"items": 16, "share": 11 / 16, "kappa": kappa}
    assert results["agreement"]["preference"]["share"] == 0.5
    assert results["wrong"] == [
        {
            **{"system": "ours", "seeker": "tuning-3", "turn": 2},
            **{"message": "Line 2 of 3", "text": "OURS answers 2 of 3"},
            **{"marks": {"1": "wrong", "2": "good"}, "notes": {"1": "Hm, no"}},
        }
    ]
    words = " ".join(report(study, text=True).split())
    assert "ours 4 8 93.8 (81.2 to 100.0) 0.0 (0.0 to 0.0) 6.2 (0.0 to 18.8)" in words
    assert "ours base 4 2 1 1 25.0 (-50.0 to 100.0) 1 4/1/3" in words
    assert "mark 16 68.8 0.382" in words


def test_a_third_system_that_is_best_does_not_hide_the_order_of_the_others(make, talks, report):
    ranking = ["best", "ours", "base"]
    study = make("--raters", 1, systems=[talks(name) for name in ("ours", "base", "best")])
    fill(study, 1, prefer=lambda _, pair: min(pair, key=ranking.index))
    found = report(study)["preferences"]
    leads = {(one, other): found[one][other]["lead"] for one in found for other in found[one]}
    assert leads == {("ours", "base"): 1, ("ours", "best"): -1, ("base", "best"): -1}


def test_one_system_needs_no_preference_and_each_reply_weighs_the_same(make, talks, report):
    study = make("--raters", 2, systems=[talks("ours", [1, 3])])
    assert study.rows()[0] == [*HEADER[:5], "note"]
    assert "preference" not in (study.folder / "instructions.txt").read_text()
    fill(study, 1, lambda _, seeker, turn: "good" if seeker else "wrong")
    fill(study, 2, lambda _, seeker, turn: "good" if seeker else "", note=lambda *_: "Unsure")
    results = report(study)
    assert results["shares"]["ours"]["wrong"] == {"share": 0.25, "interval": [0, 1]}
    assert (results["preferences"], list(results["agreement"])) == ({}, ["mark"])
    assert [(r["marks"], r["notes"]) for r in results["wrong"]] == [
        ({"1": "wrong"}, {"2": "Unsure"})
    ]
    assert "Rater 2: only 3 of 4 answers" in report(study, text=True)


def test_a_sheet_with_one_answer_has_no_intervals(make, talks, report):
    study = make("--raters", 1, systems=[talks("ours"), talks("base")])
    study.save(fill(study, 1)[:2])
    words = " ".join(report(study, text=True).split())
    for expected in ("1 1 100.0 0.0 0.0", "0 0 - - -", "ours base 0 0 0 0 - - 0/0/0"):
        assert expected in words


def test_a_sheet_as_people_save_it_reads_like_a_clean_one(make, talks, report):
    study = make("--raters", 1, systems=[talks("ours"), talks("base")])
    header, *rows = fill(
        study, 1, lambda s, *_: "wrong", lambda s, _: "base" if s else None, lambda *_: "1; 2"
    )
    clean = report(study)
    spelled = {"wrong": " Wrong. ", "A": "a", "B": "Conversation B", "tie": "=", "note": "Notes"}
    rows = [[spelled.get(cell, cell) for cell in row[::-1]] for row in [header, *sorted(rows)]]
    study.save([["Ann's sheet"], [], *rows], delimiter=";")
    assert report(study) == clean


def test_a_workbook_offers_each_row_its_own_answers_and_is_read_back(make, talks, report):
    openpyxl = pytest.importorskip("openpyxl")
    files = [talks(name, [2]) for name in ("ours", "base", "best")]
    study = make("--format", "xlsx", "--raters", 1, systems=files)
    book = openpyxl.load_workbook(file := study.folder / "rater-1.xlsx")
    sheet = book["rating"]
    offers = {str(v.sqref): v.formula1.strip('"') for v in sheet.data_validations.dataValidation}
    assert offers == {
        "E2:E7": "good,generic,wrong",
        **{"F8": "A,B,tie", "F9": "A,C,tie", "F10": "B,C,tie"},
    }
    sheet["E2"], sheet["G2"], sheet["F9"] = "wrong", 911, "C"
    book.save(file)
    results = report(study)
    assert (results["raters"][0]["answered"], results["wrong"][0]["notes"]) == (2, {"1": "911"})


@pytest.mark.parametrize(
    ("row", "column", "text", "cause"),
    [
        (1, 4, "fine", "column 'mark': 'fine' is none of good, generic, wrong"),
        (1, 5, "A", "column 'preference': this row asks only for a mark"),
        (5, 4, "good", "column 'mark': this row asks only for a preference"),
        (5, 5, "C", "column 'preference': 'C' is none of A, B, tie"),
        (5, 3, "Supporter: OURS answers 1 of 0", "column 'reply': not the reply"),
    ],
)
def test_an_answer_that_its_row_does_not_ask_for_is_refused(
    make, talks, refusal, row, column, text, cause
):
    study = make("--raters", 1, systems=[talks("ours"), talks("base")])
    rows = fill(study, 1)
    rows[row][column] = text
    study.save(rows)
    error = refusal("report", study.key, study.folder)
    assert f"rater-1.csv, row {row + 1}" in error
    assert cause in error


def last(**changes):
    return lambda lines: [*lines[:-1], lines[-1] | changes]


def said(*roles, text="Line 1 of 3"):
    return last(messages=[{"role": role, "content": text} for role in roles])


FAULTS = {
    r"base.jsonl: no seeker 'tuning-2' \(.*ours.jsonl, line 3\), nor 1 more": lambda s: s[:2],
    r"ours.jsonl: no seeker '7' \(.*base.jsonl, line 5\)": lambda s: [*s, s[0] | {"id": 7}],
    "line 4: seeker 'tuning-0' also stands in .*line 1": last(id="tuning-0"),
    "line 4: seeker 'tuning-3' has the situation 'Ill', but ''": last(situation="Ill"),
    r"line 4: seeker 'tuning-3' has 1 turn\(s\), but 2 in .*ours": said("user", "assistant"),
    "'tuning-3' says 'Line 1 of 3' in turn 2, but 'Line 2 of 3'": said(*["user", "assistant"] * 2),
    "line 4: expected .* found seeker, supporter, seeker": said("user", "assistant", "user"),
    "line 4: expected .* found supporter, seeker": said("assistant", "user"),
    'line 4: expected "id" and "messages"': last(id=None),
    "base.jsonl: no conversations": lambda _: [],
}


@pytest.mark.parametrize("cause", FAULTS)
def test_files_whose_seekers_differ_are_refused_by_name(talks, refusal, tmp_path, cause):
    files = talks("ours"), talks("base", change=FAULTS[cause])
    assert re.search(cause, refusal("sheets", *files, "--output_dir", tmp_path / "study"))
    assert not (tmp_path / "study").exists()


def test_systems_that_do_not_fit_the_study_are_refused(talks, system, refusal, tmp_path):
    ours, start = talks("ours"), ["sheets", "--output_dir", tmp_path / "study"]
    assert "pass --study conversations" in refusal(*start, ours, "--study", "ratings")
    assert 'base.jsonl, line 1: expected "id" and "messages"' in refusal(
        *start, system("base"), ours
    )
    assert "a names both" in refusal(*start, f"a={ours}", f"a={talks('base')}")
    assert "the limit is 26" in refusal(*start, *[ours] * 27)
    assert "limit is 200,000" in refusal(*start, ours, "--raters", 10**6)


def test_a_key_of_format_1_still_opens():
    key = read_key(Path(__file__).parents[2] / "released" / "study.key.json")
    assert (key.study, len(key.entries), key.entries["QTRV-FPSN"].example) == ("ab", 6, "test-0:2")
