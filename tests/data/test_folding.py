import json

import pytest

from esc_models.data.corpus import hold_out, read_corpus
from esc_models.data.protocols import cut_examples

TALK = ["I have not slept since the funeral.", "a1", "u2", "a2", "u3", "a3"]
GREETING = ["Hi", "Hello."]
BUTTON = ["I would like to talk to a volunteer, please.", "One moment."]


def chat(*texts, **fields):
    roles = ("user", "assistant")
    return {
        "messages": [{"role": roles[n % 2], "content": t} for n, t in enumerate(texts)]
    } | fields


def turns(texts, **fields):
    return [chat(*texts[:stop], **fields) for stop in range(2, len(texts) + 1, 2)]


def examples(dialogues):
    return [example for dialogue in dialogues for example in cut_examples(dialogue, "merged")]


def replies(dialogues):
    return sorted(example.reply for example in examples(dialogues))


@pytest.fixture
def read(tmp_path):
    def read(records):
        (tmp_path / "f.json").write_text(json.dumps(records))
        return read_corpus(tmp_path / "f.json")["train"]

    return read


@pytest.mark.parametrize("step", [1, -1])
@pytest.mark.parametrize("texts", [TALK, TALK[:4], [*GREETING, *TALK], [*"abcdef"]])
def test_a_record_for_each_turn_gives_the_conversation(read, caplog, texts, step):
    assert read(turns(texts)[::step]) == read([chat(*texts)])
    assert f"records folded into a longer one: {len(texts) // 2 - 1}" in caplog.text


def test_conversations_that_share_a_greeting_each_keep_it(read):
    talks = [[*GREETING, f"Day {n}. {TALK[0]}", *TALK[1:]] for n in range(30)]
    dialogues = read([record for texts in talks for record in turns(texts)])
    assert dialogues == read([chat(*texts) for texts in talks])
    assert len(examples(dialogues)) == 30 * 4


@pytest.mark.parametrize(("start", "count"), [(GREETING, 1), (GREETING, 3), (BUTTON, 2)])
def test_a_dialogue_that_is_only_a_greeting_stays(read, caplog, start, count):
    dialogues = read([chat(*start), *(chat(*start, f"{n}", "Why?") for n in range(count))])
    assert len(examples(dialogues)) == 1 + 2 * count
    assert not caplog.text


def test_one_likeness_in_a_large_corpus_is_chance(read):
    others = [chat(f"{n}", "Why?") for n in range(1000)]
    assert len(examples(read([chat(*TALK[:4]), chat(*TALK[:3], "Oh."), *others]))) == 1004


def test_another_situation_is_another_conversation(read):
    assert len(read([chat(*TALK[:4], situation="a"), chat(*TALK, situation="b")])) == 2


@pytest.mark.parametrize("step", [1, -1])
def test_rejected_replies_branch_off_and_stay_on_their_conversations_side(read, step):
    bad = [chat(*TALK[:stop], "bad", label=False) for stop in (1, 3, 5)]
    dialogues = read([*turns(TALK, label=True), *bad][::step])
    assert replies(dialogues) == ["a1", "a2", "a3"]
    sides = hold_out({"train": [*dialogues, *read([chat("My sister has moved out.", "Oh.")])]})
    assert ["a1", "a2", "a3"] in map(replies, sides.values())


def test_a_history_that_goes_on_from_other_replies_is_learned_once(read):
    records = [chat(*TALK[:stop], chosen=f"c{stop}") for stop in (1, 3, 5)]
    assert replies(read(records)) == ["a1", "a2", "c1", "c3", "c5"]


def test_a_reply_keeps_the_verdict_of_its_own_record(read):
    records = [chat(*TALK[:2], label=False), *turns(TALK, label=True)[1:]]
    assert replies(read(records)) == ["a2", "a3"]


def test_a_reply_keeps_the_weight_and_strategy_of_its_own_record(read):
    records = turns(TALK)
    for n, record in enumerate(records):
        record["messages"][-1]["strategy"] = f"Move {n}"
        for message in record["messages"][:-1]:
            message["weight"] = 0
    assert [e.strategy for e in examples(read(records))] == ["Move 0", "Move 1", "Move 2"]


def test_a_conversation_with_records_in_two_splits_is_told(read, caplog):
    first, second, third = turns(TALK)
    read([first, second | {"split": "test"}, third])
    assert "conversations with records in several splits: 1" in caplog.text
