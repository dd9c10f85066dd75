import json

import pytest

from esc_models.cli import main


@pytest.fixture
def folder(tmp_path):
    seeker = {"speaker": "usr", "text": "I feel low."}
    question = {"speaker": "sys", "text": "Why?", "strategy": "Question"}
    fact = {"speaker": "sys", "text": "It is common.", "strategy": "Information"}
    unlabelled = {"speaker": "sys", "text": "Hello."}
    train = {"dialog": [seeker, question, fact, seeker, question]}
    (tmp_path / "train.txt").write_text(json.dumps(train))
    (tmp_path / "test.txt").write_text(json.dumps({"dialog": [unlabelled, seeker, fact]}))
    return str(tmp_path)


@pytest.mark.parametrize(
    ("flags", "examples", "strategies"),
    [([], 2, {"Question": 2}), (["--protocol", "turns"], 3, {"Question": 2, "Information": 1})],
)
def test_json_counts_examples_under_the_protocol(folder, capsys, flags, examples, strategies):
    assert main(["inspect", folder, "--json", *flags]) == 0
    train = {"dialogues": 1, "utterances": 5, "examples": examples, "strategies": strategies}
    test = {"dialogues": 1, "utterances": 3, "examples": 2, "strategies": {"Information": 1}}
    assert json.loads(capsys.readouterr().out) == {"splits": {"train": train, "test": test}}


def test_table_has_a_column_for_each_split(folder, capsys):
    assert main(["inspect", folder]) == 0
    assert capsys.readouterr().out.splitlines() == [
        "                      train        test",
        "dialogues                 1           1",
        "utterances                5           3",
        "examples                  2           2",
        "  Question                2           0",
        "  Information             0           1",
        "  (no strategy)           0           1",
    ]


def test_a_cut_off_file_gets_one_line_and_status_2(tmp_path, capsys):
    file = tmp_path / "train.txt"
    file.write_text('{"dialog": [{"speaker": "us')
    assert main(["inspect", str(file)]) == 2
    out, err = capsys.readouterr()
    assert out == ""
    [line] = err.splitlines()
    assert f"{file}, line 1, column 25: the JSON is malformed or cut off" in line
