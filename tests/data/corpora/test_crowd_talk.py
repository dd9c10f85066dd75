"""The sentences are model-written."""

import json

import pytest

from esc_models import ModernProcessor, load_esconv
from esc_models.data import corpus
from esc_models.data.corpora.crowd_talk import crowd_talk_in, is_crowd_talk
from esc_models.data.splits import fingerprint


@pytest.mark.parametrize(
    "reply",
    [
        "Please fill in the survey on your side.",
        "Could you press quit now?",
        "I can't see a Finish button.",
        "We need 10 messages before it lets us go.",
        "This HIT is nearly over.",
        "Have you been on MTurk long?",
        "Shall we end the chat so we both get paid?",
    ],
)
def test_talk_about_the_task_is_found(reply):
    assert is_crowd_talk(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "Would you like to quit your job?",
        "That news must have hit you hard.",
        "It is hard when you don't get paid on time.",
        "We had turkey for dinner.",
        "She knows how to push your buttons.",
        "Thank you for the chat, and take care.",
    ],
)
def test_talk_with_the_seeker_is_not(reply):
    assert not is_crowd_talk(reply)


def exchanges(*replies):
    said = [[("usr", "I lost my job."), ("sys", reply)] for reply in replies]
    return json.dumps({"dialog": [{"speaker": s, "text": t} for pair in said for s, t in pair]})


def test_only_esconvs_training_split_loses_it(backbone, tmp_path, monkeypatch):
    for split in ("train", "valid"):
        (tmp_path / f"{split}.txt").write_text(exchanges("What happened?", "Then press quit."))
    stand_in = corpus.read_corpus(tmp_path)["train"]
    monkeypatch.setattr(corpus, "ESCONV_TRAIN", fingerprint(stand_in))
    ours = "Before we end the chat, is there someone who can stay with you tonight?"
    (tmp_path / "train_ours.txt").write_text(exchanges(ours))
    processor = ModernProcessor.from_backbone(backbone, emotions=None)
    _, data = load_esconv(tmp_path, processor, skip_crowd_talk=True)
    assert is_crowd_talk(ours)
    assert data["train"]["reference"] == ["What happened?", ours]
    assert len(data["validation"]) == 2
    assert len(load_esconv(tmp_path, processor)[1]["train"]) == 3


@pytest.mark.parametrize("name", ["", "train.txt", "ESConv.json"])
def test_esconv_is_recognised_in_each_of_its_forms(real_corpus, name):
    train = real_corpus(f"esconv/{name}")["train"]
    assert all(dialogue.in_esconv_train for dialogue in train)
    assert crowd_talk_in(train, "merged")
