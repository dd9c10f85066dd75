import pytest

from esc_models.core.errors import InputError
from esc_models.data.conversation import parse_messages
from esc_models.data.dialogue import Dialogue, Utterance

HELLO = {"role": "user", "content": "Hello."}


def test_roles_become_situation_seeker_and_supporter():
    messages = [
        {"role": "system", "content": "Moved abroad."},
        HELLO,
        {"role": "assistant", "content": "How is it?", "strategy": "questions"},
    ]
    assert parse_messages(messages) == Dialogue(
        (Utterance("seeker", "Hello."), Utterance("supporter", "How is it?", "Question")),
        "Moved abroad.",
    )


@pytest.mark.parametrize(
    ("situation", "joined"),
    [("No friends.", "No friends. Moved."), ("Moved. ", "Moved."), ("", "Moved.")],
)
def test_situation_and_system_message_are_each_kept_once(situation, joined):
    messages = [{"role": "system", "content": "Moved."}, HELLO]
    assert parse_messages(messages, situation).situation == joined


def test_text_parts_are_joined():
    parts = [{"type": "text", "text": "One."}, {"type": "text", "text": "Two."}]
    assert parse_messages([{"role": "user", "content": parts}]).utterances[0].text == "One. Two."


def test_a_blank_message_keeps_its_position():
    dialogue = parse_messages([{"role": "assistant", "content": " "}, HELLO])
    assert [utterance.text for utterance in dialogue.utterances] == ["", "Hello."]


def test_a_situation_alone_is_a_conversation():
    assert parse_messages([], "Moved.") == Dialogue((), "Moved.")


@pytest.mark.parametrize(
    ("messages", "message"),
    [
        ([], "conversation: empty conversation"),
        ([{"role": "user", "content": " \n"}], "conversation: empty conversation"),
        ([{"role": "system", "content": ""}], "conversation: empty conversation"),
        ("Hello.", "conversation: expected a list of messages"),
        ([HELLO, "Hi"], 'message 2: expected "role" and "content"'),
        ([{"role": "user"}], 'message 1: expected "role" and "content"'),
        ([{"role": "tool", "content": "x"}], "message 1: unknown role 'tool'"),
        ([{"role": "user", "content": None}], "message 1: expected text"),
        ([{"role": "user", "content": [{"type": "image"}]}], 'only content of type "text"'),
        ([HELLO] * 10_001, "10,001 messages"),
    ],
)
def test_a_bad_conversation_is_told_by_place_and_cause(messages, message):
    with pytest.raises(InputError, match=message):
        parse_messages(messages)
