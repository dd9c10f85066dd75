"""What release 0.1.0 stored opens whole. `released/make.py` made the files with that release."""

import csv
import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from torch.testing import assert_close

from esc_models import ModernForConditionalGeneration, add_lora, load_pretrained
from esc_models.cli import main

RELEASED = Path(__file__).with_name("released")
MESSAGES = [
    {"role": "user", "content": "I lost my job."},
    {"role": "assistant", "content": "When was that?", "strategy": "Question"},
    {"role": "user", "content": "Last week, and my dog is ill."},
]


@pytest.fixture(autouse=True)
def _in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(RELEASED, tmp_path / "released"))


def logits(name):
    model, processor = load_pretrained(name)
    inputs = processor(MESSAGES, return_tensors="pt")
    return model(**inputs, decoder_input_ids=torch.tensor([[2, 0, 40]])).logits


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("part", ["", "/adapter"])
@pytest.mark.parametrize("name", ["paper-form", "turn-causal", "ectg"])
def test_a_checkpoint_and_its_adapter_give_their_logits_also_once_saved_again(name, part):
    expected = load_file("logits.safetensors")[name]
    assert_close(logits(name + part), expected, atol=1e-4, rtol=1e-4)
    for piece in load_pretrained(name + part):
        piece.save_pretrained("again")
    assert_close(logits("again"), expected, atol=1e-4, rtol=1e-4)
    assert not any("strategy_predictor" in key for key in load_file("again/model.safetensors"))


def test_the_stock_trainers_way_of_resuming_finds_every_weight():
    stored = load_pretrained("turn-causal/checkpoint-3")[0]
    form = dict.fromkeys(("turn_causal", "shared_encoder", "strategy_embedding"), True)
    settings = {"strategies": stored.config.strategies, "memory_slots": 4, **form}
    run = add_lora(ModernForConditionalGeneration.from_backbone("bart", **settings), r=2)
    run.load_adapter("turn-causal/checkpoint-3", "default", is_trainable=True)
    assert_close(run.merge_and_unload().state_dict(), stored.state_dict())


def test_an_unfinished_run_ends_where_it_did_in_that_release():
    command = (
        "train modern-tiny --use_emotions no --use_concepts no --memory_slots 4 --turn_causal "
        "--shared_encoder --strategy_embedding --backbone bart --max_steps 6 --lora_rank 2 "
        "--resume_from_checkpoint turn-causal/checkpoint-3 --output_dir resumed"
    )
    assert main(command.split()) == 0
    assert_close(logits("resumed"), logits("turn-causal"), atol=1e-3, rtol=1e-3)


def test_evaluation_folders_are_compared_with_the_figures_that_they_stored(capsys):
    folders = ["scores/paper-form", "scores/turn-causal"]
    assert main(["compare", *folders, "--format=json", "--resamples=9"]) == 0
    table = json.loads(capsys.readouterr().out)
    for folder, system in zip(folders, table["systems"], strict=True):
        stored = json.loads(Path(folder, "metrics.json").read_text())
        for key in ("perplexity", "perplexity_marginal", "strategy_accuracy", "rouge_l"):
            assert system["scores"][key]["value"] == pytest.approx(stored[key])
    assert table["systems"][1]["scores"]["perplexity"]["p_value"]
    assert "does not match" not in str(table["notes"])


def test_a_rating_key_reads_the_sheets_that_were_handed_out(capsys):
    for sheet in Path("study").glob("*.csv"):
        header, *rows = csv.reader(sheet.read_text("utf-8-sig").splitlines(keepends=True))
        with sheet.open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file).writerows(
                [header, *([*row[:4], *["A", "B", "tie", "tie"], ""] for row in rows)]
            )
    assert main(["rate", "report", "study.key.json", "study", "--json"]) == 0
    found = json.loads(capsys.readouterr().out)["comparisons"]["turn-causal"]
    a, b, tie = (found[aspect]["votes"] for aspect in ("fluency", "relevance", "empathy"))
    assert (a["win"] + a["lose"], a["win"], a["lose"], tie["tie"]) == (6, b["lose"], b["win"], 6)
