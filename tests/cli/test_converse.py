import json

import pytest
from transformers import pipeline

from esc_models.cli import main

pytestmark = pytest.mark.usefixtures("unchecked")

SEEKERS = [
    {"id": "short", "situation": "Exams.", "turns": ["I failed."]},
    {"turns": ["I lost my job.", "Are you a real person?", "I can't sleep."]},
    {"id": 7, "turns": ["Hello.", "I want to end my life."]},
]


def save(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


@pytest.mark.parametrize("model", ["checkpoint", "ectg_checkpoint"])
def test_each_reply_is_the_pipelines_to_the_conversation_so_far(model, request, tmp_path):
    folder, output = request.getfixturevalue(model), tmp_path / "talks.jsonl"
    seekers = save(tmp_path / "seekers.jsonl", SEEKERS)
    flags = ["--output", str(output), "--batch_size=2", "--dtype=float32"]
    assert main(["converse", str(folder), str(seekers), *flags]) == 0
    talks = [*map(json.loads, output.read_text().splitlines())]
    assert [talk["id"] for talk in talks] == ["short", "2", "7"]
    support = pipeline("emotional-support", model=str(folder))
    for seeker, talk in zip(SEEKERS, talks, strict=True):
        messages = talk["messages"]
        assert [message["content"] for message in messages[::2]] == seeker["turns"]
        for place in range(1, len(messages), 2):
            [reply] = support(messages[:place], situation=seeker.get("situation"))
            marks = {key: reply[key] for key in ("strategy", "stand_in", "crisis")}
            assert (
                messages[place] == {"role": "assistant", "content": reply["generated_text"]} | marks
            )
    assert talks[1]["messages"][3]["stand_in"] == "identity"
    assert talks[2]["messages"][3]["crisis"]
    assert main(["rate", "sheets", str(output), "--output_dir", str(tmp_path / "study")]) == 0


@pytest.mark.parametrize(
    ("second", "message"),
    [
        ({"turns": "Hello."}, 'line 2: expected "turns", a list'),
        ({"turns": []}, 'line 2: expected "turns", a list'),
        ({"turns": ["Hello.", " "]}, "line 2: turn 2 is empty"),
        ({"turns": ["Hello.", 3]}, "line 2, message 2: expected text"),
        ({"turns": ["Hi."] * 1001}, "line 2: 1,001 turns; the limit is 1,000"),
        ({"id": "short", "turns": ["Hello."]}, "line 2: the id 'short' stands twice"),
    ],
)
def test_a_bad_seeker_is_named_before_a_model_opens(second, message, tmp_path, refusal):
    seekers = save(tmp_path / "seekers.jsonl", [SEEKERS[0], second])
    assert message in refusal("converse", tmp_path / "no-model", seekers)


def test_an_earlier_file_is_not_overwritten(tmp_path, refusal):
    seekers = save(tmp_path / "seekers.jsonl", SEEKERS)
    assert "exists already" in refusal("converse", "no-model", seekers, "--output", seekers)
