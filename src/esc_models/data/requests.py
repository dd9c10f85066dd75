"""The forms in which a caller hands over one conversation, or many, to be answered."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from esc_models.core.errors import InputError
from esc_models.data.conversation import parse_messages
from esc_models.data.dialogue import MAX_TEXT_CHARACTERS, MAX_UTTERANCES, Dialogue

MAX_CONVERSATION_CHARACTERS = 2_000_000


@dataclass(frozen=True)
class Request:
    """
    Args:
        texts: One for each message as given, so the situation for a system message.
        seeker_contents: The seeker's messages as they were typed, by their places in the list.
    """

    dialogue: Dialogue
    texts: tuple[str, ...]
    strategy: Any = None
    concepts: Any = None
    seeker_contents: dict[int, str] = field(default_factory=dict)


def parse_request(
    conversation: object,
    situation: object = None,
    strategy: Any = None,
    concepts: Any = None,
    place: str = "conversation",
) -> Request:
    """Read a seeker's text, a list of messages, or a dict with them as "messages".

    That dict's own situation, strategy and concepts win over the arguments. JSON has no sets, so a
    list of strategies there stands for one.
    """
    messages: Any = conversation
    if isinstance(conversation, str):
        messages = [{"role": "user", "content": conversation}]
    elif isinstance(conversation, Mapping):
        if "messages" not in conversation:
            raise InputError(f'{place}: no "messages" list; the keys are {[*conversation]!r:.120}')
        messages = conversation["messages"]
        situation = conversation.get("situation") or situation
        if conversation.get("strategy") not in (None, ""):
            strategy = conversation["strategy"]
            strategy = set(map(str, strategy)) if isinstance(strategy, list) else strategy
        if conversation.get("concepts") not in (None, ""):
            concepts = conversation["concepts"]
    _check_size(messages, place)
    dialogue = parse_messages(messages, situation, place)
    spoken, texts, typed = iter(dialogue.utterances), [], {}
    for number, message in enumerate(messages):
        utterance = None if message["role"].strip().lower() == "system" else next(spoken)
        texts.append(utterance.text if utterance else dialogue.situation)
        if utterance and utterance.speaker == "seeker":
            typed[number] = message["content"] if isinstance(message["content"], str) else texts[-1]
    return Request(dialogue, tuple(texts), strategy, concepts, typed)


def parse_requests(
    inputs: Any, situation: object = None, strategy: object = None, concepts: object = None
) -> tuple[list[Request], bool]:
    """The requests in `inputs`, and whether it was a batch of conversations or a single one.

    For a batch, the other arguments are each one for all, or a list with one for each.
    """
    if isinstance(inputs, Iterable) and not isinstance(inputs, str | Mapping):
        inputs = list(inputs)
    is_batch = holds_conversations(inputs)
    conversations = inputs if is_batch else [inputs]
    rows = zip(
        conversations,
        for_each(situation, "situation", len(conversations)),
        for_each(strategy, "strategy", len(conversations)),
        concepts_for_each(concepts, len(conversations)),
        strict=True,
    )
    return [
        parse_request(*row, place=f"conversation {number}" if is_batch else "conversation")
        for number, row in enumerate(rows, 1)
    ], is_batch


def _check_size(messages: object, place: str) -> None:
    """The limits on a message and on their number would allow a billion characters between them.

    This reads no text, and leaves those limits and every other mistake to `parse_messages`.
    """
    if not isinstance(messages, list | tuple) or len(messages) > MAX_UTTERANCES:
        return
    total = 0
    for number, message in enumerate(messages, 1):
        content = message.get("content") if isinstance(message, Mapping) else None
        for part in content if isinstance(content, list) else [content]:
            text = part.get("text") if isinstance(part, Mapping) else part
            size = len(text) if isinstance(text, str) else 0
            if size > MAX_TEXT_CHARACTERS:
                return
            total += size or 1
            if total > MAX_CONVERSATION_CHARACTERS:
                raise InputError(
                    f"{place}, message {number}: the conversation passes its limit of "
                    f"{MAX_CONVERSATION_CHARACTERS:,} characters here; start a new one"
                )


def holds_conversations(inputs: object) -> bool:
    """Whether it is a batch, and not one conversation's text or messages."""
    return isinstance(inputs, list) and bool(inputs) and not _is_message(inputs[0])


def _is_message(item: object) -> bool:
    return isinstance(item, Mapping) and "messages" not in item


def for_each(value: object, name: str, rows: int) -> list[object]:
    if not isinstance(value, list | tuple):
        return [value] * rows
    if len(value) != rows:
        advice = "; to choose among several, pass a set" if name == "strategy" else ""
        raise InputError(
            f"{name}: a list needs one entry for each of {rows} conversation(s), "
            f"not {len(value)}{advice}"
        )
    return list(value)


def concepts_for_each(concepts: object, rows: int) -> list[object]:
    """A list of words is for all conversations; a list of lists has one for each."""
    if isinstance(concepts, list | tuple) and not all(isinstance(c, str) for c in concepts):
        return for_each(concepts, "concepts", rows)
    return [concepts] * rows
