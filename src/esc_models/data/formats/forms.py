"""The forms in which people publish a record for each dialogue, and which one a record has."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from esc_models.core.errors import InputError
from esc_models.data.formats.header import id_column
from esc_models.data.formats.layout import Layout, given_columns, name_key
from esc_models.data.formats.notes import Notes
from esc_models.data.formats.records import as_object, items, parse_values, with_plain_keys


@dataclass(frozen=True)
class Form:
    """The keys of a dialogue's parts, which are read in the order `turns`, `prompt`, `reply`.

    Attributes:
        turns: The list of messages. A form with a `prompt` may do without.
        message: In a message, the keys of its speaker and its text.
        exchange: In an item of the list that holds both, the seeker's and the supporter's keys.
        in_key_order: Whether those two spoke in the order of their keys, and not the seeker first.
        prompt: Together, the seeker's last message.
        reply: The first of them that a record has is the supporter's last message. Where the
            seeker has the last word, so is any of `REPLIES`.
        strategy: Beside a supporter's text. A dot leads into an object.
        situation: Beside "situation".
    """

    turns: str
    message: tuple[str, str] = ("role", "content")
    exchange: tuple[str, str] | None = None
    in_key_order: bool = False
    prompt: tuple[str, ...] = ()
    reply: tuple[str, ...] = ("chosen", "completion")
    strategy: tuple[str, ...] = ("strategy",)
    situation: str = "situation"


REPLIES = ("chosen", "output", "completion", "response")

# A record has the first that fits it.
FORMS = {
    "ESConv, ESCoT": Form(
        "dialog",
        ("speaker", "text"),
        reply=("response",),
        strategy=("strategy", "annotation.strategy"),
    ),
    "chat": Form("messages"),
    "ShareGPT": Form("conversations", ("from", "value"), situation="system"),
    "XTuner": Form("conversation", exchange=("input", "output"), situation="system"),
    "ExTES": Form(
        "content",
        exchange=("user", "ai"),
        in_key_order=True,
        strategy=("ai strategy", "strategy"),
        situation="description",
    ),
    "Alpaca": Form("history", prompt=("instruction", "input"), reply=REPLIES, situation="system"),
    "TRL": Form("history", prompt=("prompt",), reply=REPLIES, situation="system"),
    "TRL without a prompt": Form("chosen", reply=()),
}
CHAT = FORMS["chat"]

# Files mix the forms, so a message may have any one's keys.
SPEAKER_KEYS, TEXT_KEYS = zip(*dict.fromkeys(f.message for f in FORMS.values()), strict=True)

_ENVELOPE = "original_data"  # ESCoT's
_JSON = re.compile(r"\{|\[\s*[\[{]")


def form_of(record: Mapping[str, Any]) -> Form | None:
    def has(keys: tuple[str, ...]) -> bool:
        return any(isinstance(record.get(key), str | list | dict) for key in keys)

    for form in FORMS.values():
        if form.prompt and has(form.prompt) and has(form.reply):
            return form
        if not form.prompt and isinstance(record.get(form.turns), list):
            return form
    return None


def unwrap(record: dict[str, Any], place: str) -> dict[str, Any]:
    """Undo `load_dataset`, which gives each line of a .txt file as a string under "text"."""
    text = record.get("text")
    if len(record) == 1 and isinstance(text, str) and _JSON.match(text):
        try:
            value = json.loads(text, object_pairs_hook=with_plain_keys)
        except (ValueError, RecursionError) as error:
            raise InputError(f'{place}: the JSON under "text" is malformed or cut off') from error
        record = {CHAT.turns: value} if isinstance(value, list) else value
    inner = record.get(_ENVELOPE)
    return record | inner if isinstance(inner, dict) and not form_of(record) else record


def corpus_records(text: str, source: str, layout: Layout) -> Iterator[tuple[str, dict[str, Any]]]:
    """As `read_records`, but a bare list of messages is one record."""
    read = {*SPEAKER_KEYS, *TEXT_KEYS, "strategy", *map(name_key, given_columns(layout).values())}
    notes = Notes("lists")
    for place, value in parse_values(text, source):
        if _is_dialogue(value, layout):
            first = value[0] if isinstance(value[0], dict) else {}
            if ids := [
                k for k, v in first.items() if isinstance(v, str | int) and name_key(k) not in read
            ]:
                cause = f"read as one dialogue, unless --dialogue_column names one of {ids!r:.120}"
                notes.add(place, cause)
            yield place, {CHAT.turns: value}
            continue
        for at, item in items(place, value):
            yield at, {CHAT.turns: item} if isinstance(item, list) else as_object(item, at)
    notes.report()


def _is_dialogue(value: object, layout: Layout) -> bool:
    """An array may also hold many dialogues, or a table's rows."""
    if not isinstance(value, list) or not value or layout.dialogue_column:
        return False
    if isinstance(value[0], list):
        return bool(value[0]) and isinstance(value[0][0], str)
    if not all(isinstance(item, dict) for item in value):
        return False
    first = set(map(name_key, value[0]))
    if not (
        first & {*SPEAKER_KEYS, name_key(layout.speaker_column or "role")}
        and first & {*TEXT_KEYS, name_key(layout.text_column or "text")}
    ):
        return False
    keys = dict.fromkeys(key for item in value for key in item)
    return not id_column({key: (item.get(key) for item in value) for key in keys})
