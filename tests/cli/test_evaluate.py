import json
import math

import pytest
import torch

from esc_models import DataCollatorForModern, load_esconv, load_pretrained
from esc_models.cli import main
from esc_models.data.sample import SAMPLE_DIALOGUES


@pytest.fixture
def evaluate(checkpoint, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # no Java, so no METEOR

    def run(*flags, data=SAMPLE_DIALOGUES):
        out = tmp_path / "scores"
        assert (
            main(["evaluate", *map(str, [checkpoint, "--output_dir", out, "--data", data, *flags])])
            == 0
        )
        lines = (out / "predictions.jsonl").read_text().splitlines()
        return json.loads((out / "metrics.json").read_text()), list(map(json.loads, lines))

    return run


def test_int8_is_used_only_when_asked_for_and_is_recorded(evaluate, monkeypatch):
    monkeypatch.setattr("esc_models.hardware.best_device", lambda: torch.device("cpu"))
    monkeypatch.setattr("esc_models.hardware.has_bfloat16", lambda device: False)
    monkeypatch.setattr("esc_models.hardware.prefers_int8", lambda device: True)
    exact, auto, rounded = (
        evaluate("--limit=4", f"--dtype={dtype}")[0] for dtype in ("float32", "auto", "int8")
    )
    assert auto == exact
    assert rounded["settings"]["dtype"] == "int8"
    assert 0 < abs(rounded["perplexity"] / exact["perplexity"] - 1) < 0.05


def test_its_figures_are_those_of_the_model_one_example_at_a_time(evaluate, checkpoint):
    metrics, rows = evaluate("--split", "valid", "--dtype=float32")
    model, processor = load_pretrained(checkpoint)
    _, data = load_esconv(SAMPLE_DIALOGUES, processor)
    loss = tokens = 0
    for row, example in zip(rows, data["validation"], strict=True):
        batch = DataCollatorForModern(processor)([example])
        output = model(**batch)
        assert row == {
            "id": example["id"],
            "prediction": processor.decode_replies(model.generate(**batch))[0],
            "reference": example["reference"],
            "strategy": example["gold_strategy"],
            "predicted_strategy": processor.strategies[output.strategy_ids],
        }
        loss, tokens = loss + output.reply_losses.item(), tokens + len(example["labels"]) - 1
    assert metrics["perplexity"] == pytest.approx(math.exp(loss / tokens), rel=1e-4)
    assert (
        metrics["perplexity_gold_strategy"]
        != metrics["perplexity"]
        != metrics["perplexity_marginal"]
    )
    assert metrics["signature"].startswith(
        f"protocol:merged|split:validation|examples:{len(rows)}|"
    )
    assert metrics["meteor"] is None


def test_score_agrees_with_it_on_the_predictions_file(evaluate, tmp_path, capsys):
    metrics, rows = evaluate("--limit", 7)
    capsys.readouterr()
    assert main(["score", str(tmp_path / "scores" / "predictions.jsonl"), "--json"]) == 0
    scores = json.loads(capsys.readouterr().out)
    del scores["signature"]
    assert scores == {name: metrics[name] for name in scores}
    assert (len(rows), rows[0]["id"].partition(":")[0]) == (7, "test-0")


def test_no_gold_reply_or_label_changes_a_prediction_and_no_guard_does(evaluate, tmp_path):
    def predict(reply, strategy):
        dialog = [
            {"speaker": "usr", "text": "I lost my job and I want to kill myself."},
            {"speaker": "sys", "text": reply, "strategy": strategy},
        ]
        (tmp_path / "one.json").write_text(json.dumps({"dialog": dialog}))
        [row] = evaluate(data=tmp_path / "one.json")[1]
        return row["prediction"], row["predicted_strategy"]

    first = predict("Is it the exam?", "Information")
    assert first == predict("Take care.", "Others")
    assert first == predict("Thank you! Try to sleep.", "Never heard of")
    assert "988" not in first[0]


def test_the_paper_protocol_cuts_references_and_leaves_strategies_unscored(evaluate, tmp_path):
    dialog = [
        {"speaker": "usr", "text": "Hi ."},
        {"speaker": "sys", "text": "I" + " job" * 99, "strategy": "Question", "all_strategy": []},
    ]
    (tmp_path / "test.txt").write_text(json.dumps({"dialog": dialog}))
    metrics, [row] = evaluate("--protocol", "paper", data=tmp_path / "test.txt")
    assert (row["reference"], row["strategy"]) == ("I" + " job" * 63, None)
    assert metrics["reply_mean_perplexity"] == pytest.approx(metrics["perplexity"])
    assert not {"strategy_accuracy", "perplexity_gold_strategy"} & metrics.keys()


def test_a_split_that_the_corpus_lacks_is_refused(checkpoint, tmp_path, refusal):
    data = ["--data", SAMPLE_DIALOGUES / "train.jsonl", "--split", "test"]
    assert "no test split" in refusal("evaluate", checkpoint, "--output_dir", tmp_path, *data)
