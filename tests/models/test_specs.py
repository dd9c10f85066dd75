"""Shared code knows a model by its spec alone."""

import json
import re
import sys
from pathlib import Path

import pytest
import torch
from transformers import BartForConditionalGeneration

import esc_models
from esc_models import EndpointHandler, load_pretrained
from esc_models.cli import main
from esc_models.core import spec

PACKAGE = Path(esc_models.__file__).parent
PLAIN = Path(__file__).parents[2] / "examples" / "plain_bart.py"


def test_nothing_outside_models_names_one():
    files = [path for kind in ("py", "md", "html") for path in PACKAGE.rglob(f"*.{kind}")]
    naming = {path for path in files if re.search("modern|ectg", path.read_text("utf-8"), re.I)}
    assert {path.relative_to(PACKAGE).parts[0] for path in naming} == {"models"}


@pytest.mark.usefixtures("unchecked")
def test_a_model_in_one_short_file_is_trained_scored_and_served(tmp_path, monkeypatch, capsys):
    assert len(PLAIN.read_text().splitlines()) < 150
    monkeypatch.setattr(spec, "_SPECS", dict(spec._SPECS))
    monkeypatch.setitem(sys.modules, PLAIN.stem, json)  # another module of that name
    monkeypatch.setenv("ESC_MODELS_PLUGINS", str(PLAIN))
    monkeypatch.chdir(tmp_path)
    Path("plain.yaml").write_text("model: plain\nbackbone: tiny-random\ndata: bundled-sample\n")
    quick = "--max_steps 8 --learning_rate 0.01 --bf16 no"
    for command in (
        "inspect bundled-sample --recipe plain.yaml",
        f"train plain.yaml {quick} --output_dir first",
        f"train plain.yaml {quick} --backbone first --lora_rank 2 --output_dir run",
        "evaluate run/adapter --data bundled-sample --limit 1 --dtype float32 --output_dir scores",
        "export run hub",
    ):
        assert main(command.split()) == 0, capsys.readouterr().err
    [row] = map(json.loads, Path("scores/predictions.jsonl").read_text().splitlines())
    [reply] = EndpointHandler("hub")({"inputs": "I lost my job."})
    assert "# Plain BART" in Path("hub/README.md").read_text()

    processor, stock = (
        load_pretrained("run")[1],
        BartForConditionalGeneration.from_pretrained("run"),
    )
    ids = stock.generate(**processor("I lost my job.", return_tensors="pt"))
    assert reply["generated_text"] == processor.decode_replies(ids)[0]
    inputs = processor(row["context"], row["situation"], return_tensors="pt")
    labels = processor.tokenizer(row["reference"], return_tensors="pt").input_ids
    odds = stock(**inputs, labels=labels).logits.log_softmax(-1).gather(2, labels[..., None])
    assert torch.isclose(-odds[0, 1:].sum(), torch.tensor(row["losses"]["perplexity"]), rtol=1e-3)


def test_a_plugin_that_is_not_there_gets_one_line(monkeypatch, refusal):
    monkeypatch.setenv("ESC_MODELS_PLUGINS", "nowhere.py")
    assert "nowhere.py cannot be imported" in refusal("train", "modern-tiny", "--output_dir=x")
