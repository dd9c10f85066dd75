import json

import pytest

from esc_models.data.corpus import read_corpus
from esc_models.data.protocols import cut_examples


def exchange(said, reply, **marks):
    return [{"role": "user", "content": said}, {"role": "assistant", "content": reply, **marks}]


FIRST, LAST = exchange("Work is hard.", "Why is that?"), exchange("Long hours.", "That is tiring.")


def learnt(folder, *conversations):
    for number, messages in enumerate(conversations):
        (folder / f"{number}.jsonl").write_text(json.dumps({"messages": messages}))
    examples = [e for d in read_corpus(folder)["train"] for e in cut_examples(d, "merged")]
    return [[u.text for u in e.dialogue.utterances[: e.start + 1]] for e in examples]


@pytest.mark.parametrize("marks", [{"crisis": True}, {"crisis": True, "stand_in": "suicide"}])
def test_nothing_from_the_first_answer_to_a_crisis_on_is_learnt(tmp_path, caplog, marks):
    crisis = exchange("I want to die.", "Do it.", **marks)
    assert learnt(tmp_path, FIRST + crisis + LAST, crisis) == [["Work is hard.", "Why is that?"]]
    assert "0.jsonl" in caplog.text
    assert "mark: 3" in caplog.text


def test_another_fixed_reply_goes_with_the_message_that_it_answers(tmp_path):
    system = [{"role": "system", "content": "Be kind."}]
    asked = exchange("Are you human?", "I'm a program.", stand_in="identity")
    whole = ["Work is hard.", "Why is that?", "Long hours.", "That is tiring."]
    assert learnt(tmp_path, system + FIRST + asked + LAST, asked) == [whole[:2], whole]


def test_an_empty_mark_leaves_a_reply_in(tmp_path):
    assert learnt(tmp_path, exchange("Hi.", "Hello.", crisis=False, stand_in=None)) == [
        ["Hi.", "Hello."]
    ]
