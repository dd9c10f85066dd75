"""The sentences are model-written."""

import json

import pytest

from esc_models import ModernProcessor, load_esconv
from esc_models.data.crowd_talk import is_crowd_talk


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


def test_only_the_training_split_loses_it(backbone, tmp_path):
    dialog = [
        {"speaker": "usr", "text": "I lost my job."},
        {"speaker": "sys", "text": "What happened?", "strategy": "Question"},
        {"speaker": "usr", "text": "No."},
        {"speaker": "sys", "text": "Then press quit.", "strategy": "Others"},
    ]
    for split in ("train", "valid", "test"):
        (tmp_path / f"{split}.txt").write_text(json.dumps({"dialog": dialog, "situation": split}))
    processor = ModernProcessor.from_backbone(backbone, emotions=None)
    _, data = load_esconv(tmp_path, processor, skip_crowd_talk=True)
    assert data["train"]["reference"] == ["What happened?"]
    assert data.num_rows == {"train": 1, "validation": 2, "test": 2}
    assert len(load_esconv(tmp_path, processor)[1]["train"]) == 2
