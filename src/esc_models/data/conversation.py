"""Chat messages, as transformers writes them, as a `Dialogue`."""

from collections.abc import Mapping

from esc_models.core.errors import InputError
from esc_models.data.dialogue import (
    Dialogue,
    Utterance,
    check_length,
    parse_situation,
    parse_speaker,
    parse_text,
)
from esc_models.data.strategies import parse_strategy


def parse_messages(
    messages: object, situation: object = None, place: str = "conversation"
) -> Dialogue:
    """Give one utterance for each message, blank ones too, except `system` messages.

    Those join `situation`. `place` starts every error message.
    """
    if not isinstance(messages, list | tuple):
        raise InputError(f"{place}: expected a list of messages, found {messages!r:.60}")
    check_length(len(messages), place)
    system, utterances = [], []
    for number, message in enumerate(messages, 1):
        here = f"{place}, message {number}"
        if not isinstance(message, Mapping) or not {"role", "content"} <= message.keys():
            raise InputError(f'{here}: expected "role" and "content", found {message!r:.60}')
        role, text = message["role"], parse_content(message["content"], here)
        if isinstance(role, str) and role.strip().lower() == "system":
            system.append(text)
        elif parse_speaker(role, here) == "seeker":
            utterances.append(Utterance("seeker", text))
        else:
            strategy = parse_strategy(message.get("strategy"), here)
            utterances.append(Utterance("supporter", text, strategy))
    joined = parse_situation(situation, system, place)
    if not joined and not any(utterance.text for utterance in utterances):
        raise InputError(f"{place}: empty conversation; give a message or a situation")
    return Dialogue(tuple(utterances), joined)


def parse_content(content: object, place: str) -> str:
    if isinstance(content, list):
        content = " ".join(_part(part, place) for part in content)
    return parse_text(content, place)


def _part(part: object, place: str) -> str:
    if not isinstance(part, Mapping) or part.get("type") != "text":
        raise InputError(f'{place}: only content of type "text" is read, found {part!r:.60}')
    return parse_text(part.get("text"), place)
