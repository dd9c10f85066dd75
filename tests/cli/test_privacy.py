"""What `train`, `evaluate` and `export` leave behind of a user's own conversations."""

import json
import tempfile

import datasets
import pytest
from huggingface_hub import constants

from esc_models import load_pretrained
from esc_models.cli import main
from esc_models.data.builder import dialogue_to_row
from esc_models.data.corpora.sample import EMPATHETIC_SAMPLE, SAMPLE
from esc_models.data.corpus import open_corpus

# The name and the number are in every dialogue. The last word is ordinary, and in one alone.
SECRETS = "zbigniew", "07700900461", "embezzlement"
QUICK = ["--max_steps=1", '--decoding={"max_new_tokens": 2, "num_beams": 1, "min_new_tokens": 0}']


@pytest.fixture
def machine(tmp_path, monkeypatch):
    """The folder of every cache and temporary file."""
    (folder := tmp_path / "machine").mkdir()
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", str(folder / "datasets"))
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(folder / "assets"))
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


def plant(sample, file):
    rows = [dialogue_to_row(dialogue) for dialogue in open_corpus(sample, "merged")["train"][:30]]
    for message in (message for row in rows for message in row["messages"][:2]):
        message["content"] += " Ask Zbigniew on 07700900461."
    for message in rows[0]["messages"]:
        message["content"] += " The embezzlement!"
    file.write_text("".join(json.dumps(row) + "\n" for row in [*rows, rows[0], rows[0]]))


@pytest.mark.parametrize(
    ("recipe", "sample", "flags"),
    [("modern-tiny", SAMPLE, []), ("ectg-tiny", EMPATHETIC_SAMPLE, ["--cause_epochs=1"])],
    ids=["modern", "ectg"],
)
def test_only_the_owners_own_scores_quote_the_corpus(recipe, sample, flags, machine, tmp_path):
    data, run, scores, export = (tmp_path / n for n in ("log.jsonl", "run", "scores", "export"))
    plant(sample, data)
    assert main(["train", recipe, f"--data={data}", f"--output_dir={run}", *QUICK, *flags]) == 0
    assert (
        main(["evaluate", str(run), f"--data={data}", f"--output_dir={scores}", "--limit=2"]) == 0
    )
    assert main(["export", str(run), str(export)]) == 0

    files = [file for file in tmp_path.rglob("*") if file.is_file() and file != data]
    quoting = {f for f in files if any(s.encode() in f.read_bytes().lower() for s in SECRETS)}
    assert quoting == {scores / "predictions.jsonl", scores / "report.html"}
    assert not any(file.stat().st_mode & 0o077 for file in quoting)
    assert not (machine / "datasets").exists()
    cached = {path.relative_to(machine).parts[2] for path in machine.glob("assets/*/*/*/*")}
    assert cached <= {"conceptnet", "cause-pointer", "tiny-random", "tiny-random-encoder"}

    processor = load_pretrained(export)[1]
    pieces = [token.lstrip("Ġ").lower() for token in processor.tokenizer.get_vocab()]
    assert not [p for p in pieces if (len(p) > 1 and p.isdigit()) or p.startswith(("zb", "embez"))]
    assert "ask" in pieces
    assert processor.frequent_anchors if sample == SAMPLE else processor.graph.concepts
