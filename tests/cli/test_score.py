import json
import math
import subprocess
import sys
from pathlib import Path

import pytest

from esc_models.cli import main

PUBLISHED = Path(__file__).with_name("published")
ROW = {"prediction": "So sad", "reference": "so glad"}


@pytest.fixture
def score(tmp_path, monkeypatch, capsys):
    """Run the command on some rows."""
    monkeypatch.chdir(tmp_path)

    def run(rows, *flags):
        (tmp_path / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
        return main(["score", "rows.jsonl", *flags]), *capsys.readouterr()

    return run


def test_json_holds_the_text_scores_and_the_signature(score):
    status, out, _ = score([ROW, {"prediction": "", "reference": "why"}], "--json")
    scores = json.loads(out)
    assert status == 0
    assert " ".join(scores) == "bleu1 bleu2 bleu3 bleu4 rouge_l meteor cider dist1 dist2 signature"
    assert scores["rouge_l"] == pytest.approx(25)
    assert scores["meteor"] is None
    assert "|examples:2|" in scores["signature"]


def test_table_rounds_marks_what_is_unavailable_and_leaves_out_the_matrix(score):
    _, out, _ = score([{**ROW, "strategy": "Question", "predicted_strategy": "Question"}])
    table = dict(line.split() for line in out.splitlines())
    assert table["bleu1"] == "50.00"
    assert table["meteor"] == "unavailable"
    assert table["strategy_accuracy"] == "100.00"
    assert "confusion_matrix" not in table


def test_spellings_of_one_strategy_are_one_strategy(score):
    _, out, _ = score(
        [{**ROW, "strategy": "Questions", "predicted_strategy": "question"}], "--json"
    )
    assert json.loads(out)["confusion_matrix"] == {"Question": {"Question": 1}}


def test_strategy_scores_cover_the_rows_that_name_both_and_say_so(score, caplog):
    rows = [
        {**ROW, "strategy": "Question", "predicted_strategy": "Others"},
        {**ROW, "strategy": "Question", "predicted_strategy": None},
        ROW,
    ]
    _, out, _ = score(rows, "--json")
    assert json.loads(out)["confusion_matrix"]["Question"] == {"Others": 1, "Question": 0}
    assert "1 of 3 examples" in caplog.text


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([], "rows.jsonl: no predictions"),
        ([ROW, {"reply": "a", "reference": "a"}], 'rows.jsonl, line 2: no "prediction"'),
        ([{**ROW, "prediction": None}], 'line 1, "prediction": expected text, found None'),
        ([ROW, {**ROW, "reference": ["a"]}], 'line 2, "reference": expected text'),
        ([{**ROW, "strategy": 3}], "line 1, strategy: expected text, found 3"),
    ],
)
def test_a_bad_file_gets_one_line_that_names_the_place(score, rows, message):
    status, out, err = score(rows)
    assert (status, out) == (2, "")
    [line] = err.splitlines()
    assert message in line


def test_scoring_standard_input_does_not_import_torch(tmp_path):
    finished = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "esc_models", "score", "-", "--json"],
        input=json.dumps(ROW).encode(),
        env={"PATH": str(tmp_path)},
        capture_output=True,
        check=True,
    )
    assert json.loads(finished.stdout)["rouge_l"] == pytest.approx(50)
    assert b"torch" not in {
        line.rpartition(b"|")[2].strip() for line in finished.stderr.splitlines()
    }


def test_bertscore_is_added_with_its_model_and_layer(score):
    pytest.importorskip("bert_score", reason="needs the bertscore extra")
    model = "sentence-transformers/all-MiniLM-L6-v2"
    rows = [{"prediction": text, "reference": "I'm sad."} for text in ("I\u2019m sad .", "")]
    scores = json.loads(score(rows, "--json", "--bertscore", model)[1])
    assert scores["bertscore_f1"] == pytest.approx(50, abs=1e-3)
    assert f"|bertscore_layer:6|bertscore_model:{model}|" in scores["signature"]


def test_bertscore_without_its_extra_is_refused_in_one_line(score, monkeypatch):
    monkeypatch.setitem(sys.modules, "bert_score", None)
    assert score([ROW], "--bertscore") == (
        2,
        "",
        "esc-models: BERTScore needs an extra; run `pip install bert-score`\n",
    )


@pytest.fixture
def scores_of(capsys):
    def run(*files):
        status = main(["score", *map(str, files), "--json"])
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    return run


@pytest.mark.parametrize(
    "files",
    ["gen.json", "predict-label.jsonl", "hyp.json ref.json", "hyp.txt ref.json", "hyp.txt"],
)
def test_published_layouts_score_as_our_own(scores_of, files):
    scores = scores_of(*(PUBLISHED / name for name in files.split()))
    assert scores == scores_of(PUBLISHED / "right.jsonl")
    # Of the 15 predicted words, only "see" and "that" are not among the 18 wanted.
    assert scores["bleu1"] == pytest.approx(100 * 13 / 15 * math.exp(1 - 18 / 15))


def test_width_brackets_plural_and_case_make_no_other_strategy(scores_of):
    scores = scores_of(PUBLISHED / "strategy-spellings.jsonl")
    assert scores["strategy_accuracy"] == 100
    assert list(scores["confusion_matrix"]) == ["Next step", "Question"]


@pytest.mark.parametrize("written", ["I don\u2019t know, sorry.", "i don ' t know , sorry ."])
def test_quotes_and_spacing_change_no_score(score, written):
    _, out, _ = score([{"prediction": written, "reference": "I don't know, sorry."}], "--json")
    assert json.loads(out)["bleu4"] == pytest.approx(100)


def test_an_empty_line_is_an_empty_reply_unless_both_files_end_there(scores_of, tmp_path):
    (tmp_path / "hyp.txt").write_bytes("\ufeff[a]\r\n\r\nb\u2028c\r\n\r\n\r\n\r\n".encode())
    (tmp_path / "ref.txt").write_text("[a]\nx\nb c\ny")
    scores = scores_of(tmp_path / "hyp.txt")
    assert scores["rouge_l"] == pytest.approx(50)
    assert "|examples:4|" in scores["signature"]


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ("ref.txt", "bare texts without references"),
        ("ref.txt hyp.txt", "give the replies first"),
        ("gen.json ref.json", "no bare replies"),
        ("hyp.txt right.jsonl", "right.jsonl, line 1: expected text"),
        ("hyp.txt strategy-spellings.jsonl", "has 2 replies and"),
    ],
)
def test_files_that_do_not_pair_are_refused(scores_of, files, message):
    assert message in scores_of(*(PUBLISHED / name for name in files.split()))
