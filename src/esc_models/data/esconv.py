"""One ESConv record as a `Dialogue`, in the Hub's form, the authors' or MultiESC's."""

import json
from typing import Any

from esc_models.data.dialogue import Dialogue, Utterance, check_length, parse_speaker, parse_text
from esc_models.data.strategies import parse_strategy
from esc_models.errors import InputError


def parse_record(record: dict[str, Any], place: str) -> Dialogue:
    entries = record.get("dialog")
    if not isinstance(entries, list):
        raise InputError(f'{place}: "dialog" must be a list of messages, found {entries!r:.60}')
    check_length(len(entries), place)
    situation = record.get("situation")
    return Dialogue(
        tuple(_utterance(entry, f"{place}, message {n}") for n, entry in enumerate(entries, 1)),
        "" if situation is None else parse_text(situation, f"{place}, situation"),
    )


def unwrap(record: dict[str, Any], place: str) -> dict[str, Any]:
    """Undo `load_dataset`, which gives each line of the Hub's files as a string under "text"."""
    text = record.get("text")
    if len(record) > 1 or not isinstance(text, str) or not text.startswith("{"):
        return record
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f'{place}: the JSON under "text" is malformed or cut off') from error


def is_multiesc(record: dict[str, Any]) -> bool:
    """Whether a well-formed record lists its merged turns' strategies, as only MultiESC's do."""
    return any(entry.get("all_strategy") is not None for entry in record.get("dialog") or ())


def _utterance(entry: object, place: str) -> Utterance:
    if not isinstance(entry, dict):
        raise InputError(f'{place}: expected an object with "speaker", found {entry!r:.60}')
    speaker = parse_speaker(entry.get("speaker"), place)
    text = entry.get("content") if entry.get("text") is None else entry["text"]
    if text is None:
        raise InputError(f'{place}: no "text" or "content"')
    strategy = _strategy(entry, place) if speaker == "supporter" else None
    return Utterance(speaker, parse_text(text, place), strategy)


def _strategy(entry: dict[str, Any], place: str) -> str | None:
    annotation = entry.get("annotation") or {}
    if not isinstance(annotation, dict):
        raise InputError(f'{place}: "annotation" must be an object, found {annotation!r:.60}')
    return parse_strategy(entry.get("strategy"), place) or parse_strategy(
        annotation.get("strategy"), place
    )
