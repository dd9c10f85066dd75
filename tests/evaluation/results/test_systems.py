import json
import random
from pathlib import Path

import pytest

from esc_models.core.errors import InputError
from esc_models.evaluation.results.matching import align
from esc_models.evaluation.results.signature import signature
from esc_models.evaluation.results.systems import read_systems

ROWS = [
    {"id": "a:1", "prediction": "one", "reference": "Thanks"},
    {"id": "a:3", "prediction": "two", "reference": "Why?"},
    {"id": "b:1", "prediction": "three", "reference": "Thanks"},
]
BARE = [{key: row[key] for key in ("prediction", "reference")} for row in ROWS]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, rows=ROWS):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def runs(*arguments):
    return [run for system in read_systems(arguments) for run in system.runs]


@pytest.mark.parametrize(
    ("arguments", "seeds"),
    [
        (["x/kemp.jsonl", "y/mime.json"], {"kemp": 1, "mime": 1}),
        (
            ["r/full/1/test/predictions.jsonl", "r/plain/1/test/predictions.jsonl"],
            {"full": 1, "plain": 1},
        ),
        (["x/out.jsonl", "y/z/out.jsonl"], {"x": 1, "y/z": 1}),
        (["a.jsonl", "a.jsonl"], {"a": 1, "a (2)": 1}),
        (["a.jsonl", "a=b.jsonl"], {"a (2)": 1, "a": 1}),
        (["s=a.jsonl", "t=b.jsonl", "s=c.jsonl"], {"s": 2, "t": 1}),
    ],
)
def test_only_a_shared_name_makes_seeds_of_one_system(arguments, seeds):
    for argument in arguments:
        write(argument.rpartition("=")[2])
    assert [(s.name, len(s.runs)) for s in read_systems(arguments)] == list(seeds.items())


def test_a_path_or_a_name_may_hold_an_equals_sign():
    systems = read_systems([write("lr=3.jsonl"), "b=lr=3.jsonl", "k=5=" + write("c.jsonl")])
    assert [system.name for system in systems] == ["lr=3", "b", "k=5"]


def test_a_named_path_may_start_at_home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write("home/a.jsonl")
    [system] = read_systems(["plain-bart=~/a.jsonl"])
    assert (system.name, system.runs[0].path) == ("plain-bart", tmp_path / "home/a.jsonl")


def test_rows_keep_other_keys_and_lose_null_ones():
    row = {**BARE[0], "id": 7, "losses": None, "tokens": ["a"], "strategy": "questions"}
    [run] = runs(write("a.jsonl", [row]))
    assert run.rows == [{**BARE[0], "id": "7", "tokens": ["a"], "strategy": "Question"}]


def test_a_folder_states_its_signature_while_it_is_about_these_rows(caplog):
    write("run/predictions.jsonl")
    signed = signature([row["reference"] for row in ROWS], split="a|b:c")
    Path("run/metrics.json").write_text(json.dumps({"signature": signed}))
    folder, file = runs("run", "run/predictions.jsonl")
    assert folder.signature["split"] == "a|b:c"
    assert list(file.signature) == ["examples", "references"]
    assert not caplog.text

    write("run/predictions.jsonl", ROWS[:2])
    [cut] = runs("run")
    assert (cut.signature["examples"], cut.stored) == ("2", {})
    assert "metrics.json is not about" in caplog.text


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"id": ["a"]}, '"id": expected text'),
        ({"predicted_concepts": "dog"}, '"predicted_concepts": expected a list'),
        ({"losses": 3.5, "tokens": 2}, '"losses": expected nats by kind'),
        ({"losses": {"perplexity": -3.5}, "tokens": 2}, '"losses": expected nats by kind'),
        ({"losses": {"perplexity": 3.5}}, '"tokens": expected a count above 0, found None'),
        ({"losses": {"perplexity": 3.5}, "tokens": 0}, '"tokens": expected a count above 0'),
    ],
)
def test_a_bad_row_is_named(keys, message):
    with pytest.raises(InputError, match=f"a.jsonl, line 2, {message}"):
        runs(write("a.jsonl", [ROWS[0], ROWS[1] | keys]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["."], "no predictions.jsonl here"),
        (["s="], "expected PATH or NAME=PATH"),
        (["s=gone"], "s=gone: no such file or folder"),
        (["s=run/predictions.jsonl", "s=run"], "given twice as a seed of s"),
        (["run"], "metrics.json: the JSON is malformed"),
        (["run"] * 201, "the limit is 200"),
    ],
)
def test_a_bad_argument_is_named(arguments, message):
    write("run/predictions.jsonl")
    Path("run/metrics.json").write_text('{"bleu1": ')
    with pytest.raises(InputError, match=message):
        read_systems(arguments)


@pytest.mark.parametrize("seed", range(3))
def test_ids_pair_rows_in_any_order(seed):
    shuffled = random.Random(seed).sample(ROWS, 3)
    assert align(runs(write("a.jsonl", shuffled), write("b.jsonl"))) == [shuffled, shuffled]


def test_rows_without_our_ids_pair_by_position_or_by_a_unique_reference():
    numbered = [row | {"id": str(number)} for number, row in enumerate(BARE)]
    files = write("a.jsonl"), write("b.jsonl", BARE), write("c.jsonl", numbered)
    assert align(runs(*files)) == [ROWS, BARE, numbered]
    files = write("a.jsonl", BARE[:2]), write("b.jsonl", BARE[1::-1])
    assert align(runs(*files)) == [BARE[:2], BARE[:2]]


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (ROWS[:2], "3 replies against 2"),
        ([*ROWS[:2], ROWS[2] | {"reference": "No"}], '1 of the references differ, such as "No"'),
        ([BARE[1], BARE[0], BARE[2]], "another order"),
    ],
)
def test_other_examples_are_not_paired(rows, message):
    with pytest.raises(InputError, match=message):
        align(runs(write("a.jsonl"), write("b.jsonl", rows)))
