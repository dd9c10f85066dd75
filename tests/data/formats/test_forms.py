"""The files in published/ are model-written, in the layouts that people publish."""

import json
from pathlib import Path

import pytest
from datasets import Dataset

from esc_models.core.errors import InputError
from esc_models.data.corpus import open_corpus, read_corpus
from esc_models.data.formats.layout import Layout
from esc_models.data.protocols import cut_examples

PUBLISHED = Path(__file__).with_name("published")
FLOOD = [
    "My allotment flooded and the seedlings are gone.",
    "When did you find it like that?",
    "On Sunday. I had raised them since February.",
    "Months of care lost overnight is a real blow.",
]
CHOIR = ["The choir dropped me from the spring concert.", "What reason did they give?"]
HOPE = {"speaker_column": "Type", "text_column": "Utterance", "strategy_column": "Act"}
HOPE |= {"seeker_role": "P", "supporter_role": "T"}
POSTS = {"seeker_column": "seeker_post", "supporter_column": "response_post"}


def read(name, **layout):
    return read_corpus(PUBLISHED / name, layout=Layout(**layout))["train"]


def texts(dialogues):
    for dialogue in dialogues:
        speakers = [utterance.speaker for utterance in dialogue.utterances]
        assert speakers == ["seeker", "supporter"] * (len(speakers) // 2)
    return [[utterance.text for utterance in dialogue.utterances] for dialogue in dialogues]


def examples(dialogues):
    return [example for dialogue in dialogues for example in cut_examples(dialogue, "merged")]


@pytest.mark.parametrize(
    ("name", "layout", "expected"),
    [
        ("alpaca.json", {}, [FLOOD, CHOIR]),
        ("augesc.txt", {}, [FLOOD, CHOIR]),
        ("augesc-hub.jsonl", {}, [FLOOD, CHOIR]),
        ("bare-message-lists", {}, [FLOOD, CHOIR]),
        ("bare-message-lists/1.json", {}, [CHOIR]),
        ("chosen-reply.json", {}, [FLOOD, CHOIR]),
        ("chosen-reply.json", {"dialogue_column": "conversations"}, [FLOOD, CHOIR]),
        ("extes.json", {}, [FLOOD, CHOIR]),
        ("file-per-session", HOPE, [FLOOD, CHOIR]),
        ("file-per-session", HOPE | {"dialogue_column": "ID"}, [FLOOD, CHOIR]),
        ("input-output-turns.json", {}, [FLOOD, CHOIR]),
        ("nested.json", {}, [FLOOD, CHOIR]),
        ("post-and-reply.csv", POSTS, [FLOOD[:2], CHOIR]),
        ("row-per-annotator.csv", {}, [FLOOD]),
        ("sharegpt.json", {}, [FLOOD, CHOIR]),
        ("situation-rows.csv", {}, [FLOOD]),
        ("tool-calls.jsonl", {}, [CHOIR]),
    ],
)
def test_a_published_layout_gives_its_dialogues(name, layout, expected):
    dialogues = read(name, **layout)
    assert texts(dialogues) == expected
    assert [e.reply for e in examples(dialogues)] == [r for said in expected for r in said[1::2]]


@pytest.mark.parametrize("name", ["alpaca.json", "chosen-reply.json", "nested.json"])
def test_a_dataset_reads_as_its_file_does(name):
    dataset = Dataset.from_list(json.loads((PUBLISHED / name).read_text()))
    assert open_corpus(dataset, "merged")["train"] == read(name)


def test_strategies_and_situations_come_along():
    def strategies(name, **layout):
        return [example.strategy for example in examples(read(name, **layout))]

    labelled = ["Clarification", "Validation", "Clarification"]
    assert strategies("extes.json") == strategies("file-per-session", **HOPE) == labelled
    assert strategies("nested.json") == [None, *labelled[1:]]
    for name in ("extes.json", "situation-rows.csv"):
        assert read(name)[0].situation == "A flooded plot."


@pytest.mark.parametrize(
    ("name", "reply"), [("rejected-replies.jsonl", FLOOD[1]), ("zero-weight-reply.jsonl", FLOOD[3])]
)
def test_a_marked_reply_is_no_example(name, reply):
    assert [example.reply for example in examples(read(name))] == [reply]


@pytest.mark.parametrize(
    ("name", "warning"),
    [
        ("tool-calls.jsonl", "message 2: a tool's call or result is left out; such messages: 2"),
        ("chosen-reply.json", 'item 1: the reply under "rejected" is left out; such messages: 2'),
        ("rejected-replies.jsonl", "line 2: a reply whose label is false is context"),
        ("zero-weight-reply.jsonl", "message 2: a reply whose weight is 0 is context"),
        ("row-per-annotator.csv", "row 3: repeats an earlier row's message, which is read once"),
    ],
)
def test_what_is_left_out_is_told(name, warning, caplog):
    read(name)
    assert warning in caplog.text


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("plain-text.txt", "plain-text.txt: plain text"),
        ("post-and-reply.csv", "--seeker_column and --supporter_column"),
        ("file-per-session", "name yours with --speaker_column, --text_column"),
    ],
)
def test_a_refusal_names_what_would_work(name, cause):
    with pytest.raises(InputError, match=cause):
        read(name)


@pytest.fixture
def read_json(tmp_path):
    def read_json(value, **layout):
        (tmp_path / "f.json").write_text(json.dumps(value))
        return read_corpus(tmp_path / "f.json", layout=Layout(**layout))["train"]

    return read_json


ASKED, ANSWERED = {"role": "user", "content": "a b"}, {"role": "assistant", "content": "c"}
INSULT = {"role": "assistant", "content": "d"}
USED = {"role": "assistant", "content": [{"type": "tool_use"}, {"type": "text", "text": "c"}]}


@pytest.mark.parametrize(
    "record",
    [
        {"instruction": "a", "input": "b", "output": "c"},
        {"prompt": "a b", "chosen": "c", "rejected": "d"},
        {"prompt": [ASKED], "completion": [ANSWERED], "label": True},
        {"prompt": "a b", "chosen": [ASKED, ANSWERED]},
        {"chosen": [ASKED, ANSWERED]},
        {"prompt": "a b", "messages": [ASKED, ANSWERED], "chosen": [ASKED, ANSWERED]},
        {"conversations": [ASKED, ANSWERED], "label": 2},
        {"messages": [ASKED, USED]},
        {"messages": [ASKED], "response": "c"},
        {"messages": [ASKED, ANSWERED], "response": "Very satisfied"},
        {"messages": [ASKED, INSULT], "chosen": "c", "rejected": "d"},
        {"messages": [ASKED, INSULT], "chosen": [ASKED, ANSWERED], "rejected": [ASKED, INSULT]},
        [ASKED, ANSWERED],
        [["usr", "a b"], ["sys", "c"]],
    ],
)
def test_each_spelling_of_an_exchange_gives_it_once(read_json, record):
    dialogues = read_json([record, record])
    assert texts(dialogues) == [["a b", "c"]] * 2
    assert len(examples(dialogues)) == 2


@pytest.mark.parametrize("record", [{"q": "a", "r": "b"}, {"log": [{"q": "a", "r": "b"}]}])
def test_a_layout_names_an_exchanges_keys(read_json, record):
    names = {"seeker_column": "q", "supporter_column": "r"}
    log = "log" if "log" in record else None
    assert texts(read_json([record], dialogue_column=log, **names)) == [["a", "b"]]


@pytest.mark.parametrize(
    "record",
    [
        {"content": [{"User": "a"}, {"AI": "b", "User": "c"}, {"AI": "d"}]},
        {"content": [{"User": "a", "AI": "b"}, {"User": "c", "AI": "d"}]},
        {"conversation": [{"output": "b", "input": "a"}, {"output": "d", "input": "c"}]},
        {"history": [["user", "a"], ["assistant", "b"]], "prompt": "c", "response": "d"},
        {"history": [["a", "b"]], "prompt": "c", "response": "d"},
    ],
)
def test_messages_come_in_the_order_spoken_and_roles_are_none(read_json, record):
    assert texts(read_json([record])) == [[*"abcd"]]


def test_an_unknown_role_in_a_history_is_no_message(read_json):
    record = {"history": [["user", "a"], ["bot", "b"]], "prompt": "c", "response": "d"}
    with pytest.raises(InputError, match="unknown role 'bot'"):
        read_json([record])


def test_a_reply_that_is_joined_to_another_is_told(read_json, caplog):
    read_json([{"messages": [ASKED, INSULT], "chosen": "c"}])
    assert "the messages end with a reply, and the record's own is joined to it" in caplog.text


def test_an_array_of_many_dialogues_messages_is_not_silently_one(read_json, caplog):
    def rows(key):
        return [{key: n, **message} for n in (1, 2) for message in (ASKED, ANSWERED)]

    with pytest.raises(InputError, match="--dialogue_column"):
        read_json(rows("chat"))
    read_json(rows("room"))
    assert "one dialogue, unless --dialogue_column names one of ['room']" in caplog.text


def test_exchanges_with_ids_are_not_torn_apart(read_json):
    rows = [{"dialogue_id": 1, "prompt": "a", "response": "b"}] * 2
    with pytest.raises(InputError, match="--seeker_column and --supporter_column"):
        read_json(rows)
    assert texts(read_json(rows, seeker_column="prompt", supporter_column="response")) == [
        [*"abab"]
    ]


def test_a_supporter_called_system_is_not_taken_for_the_situation(read_json):
    record = {"dialog": [{"speaker": "user", "text": "a"}, {"speaker": "system", "text": "b"}]}
    with pytest.raises(InputError, match=r"message 2: .* --supporter_role system"):
        read_json(record)
    assert texts(read_json(record, supporter_role="system")) == [["a", "b"]]
