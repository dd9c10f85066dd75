"""With the backbones in the cache, nothing needs the network."""

import json
import socket
from pathlib import Path

import datasets
import pytest
from huggingface_hub import constants, snapshot_download

from esc_models.cli import main
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES

ROOT = Path(__file__).parents[1]
CONVERSATIONS = '{"messages": [{"role": "user", "content": "I lost my job."}]}\n'


@pytest.fixture
def offline(monkeypatch, checkpoint, cached_guard):
    """As HF_HUB_OFFLINE=1, which the libraries read on import. `checkpoint` has fetched MiniLM."""
    attempts = []

    def refuse(*address, **_):
        attempts.append(address)
        raise OSError("this test has no network")

    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    yield
    assert attempts == []


def reply_of(model, folder, capsys):
    (folder / "in.jsonl").write_text(CONVERSATIONS)
    capsys.readouterr()
    assert main(["reply", str(model), str(folder / "in.jsonl")]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("recipe", ["modern-tiny", "ectg-tiny"])
def test_a_tiny_recipe_trains_replies_and_is_scored(recipe, offline, tmp_path, capsys):
    model, scores = str(tmp_path / "model"), tmp_path / "scores"
    short = ["--max_steps", "2", "--decoding", '{"max_new_tokens": 4}']
    assert main(["train", recipe, "--output_dir", model, *short]) == 0
    assert reply_of(model, tmp_path, capsys)["emotions"] == ["sadness"]
    data = ["--data", str(SAMPLE_DIALOGUES), "--limit", "2"]
    assert main(["evaluate", model, "--output_dir", str(scores), *data]) == 0
    assert len((scores / "predictions.jsonl").read_text().splitlines()) == 2


def test_the_starter_replies(request, tmp_path, capsys):
    snapshot_download("facebook/bart-base", allow_patterns=["config.json", "model.safetensors"])
    request.getfixturevalue("offline")
    assert reply_of(ROOT / "model_cards" / "modern-esconv", tmp_path, capsys)["generated_text"]
