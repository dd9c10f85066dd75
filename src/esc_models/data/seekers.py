"""Scripted seekers: what each says, whatever the supporter answers."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esc_models.core.errors import InputError
from esc_models.data.dialogue import parse_text
from esc_models.data.formats.records import read_records
from esc_models.data.requests import parse_request

MAX_TURNS = 1_000


@dataclass(frozen=True)
class Seeker:
    id: str
    turns: tuple[str, ...]
    situation: str = ""


def read_seekers(path: str | Path) -> list[Seeker]:
    """A record has `turns`, a list of texts, and may have an `id` and a `situation`."""
    seekers: dict[str, Seeker] = {}
    for number, (place, record) in enumerate(read_records(path), 1):
        seeker = _seeker(record, number, place)
        if seekers.setdefault(seeker.id, seeker) is not seeker:
            raise InputError(f"{place}: the id {seeker.id!r:.60} stands twice")
    if not seekers:
        raise InputError(f"{path}: no seekers in this file")
    return list(seekers.values())


def _seeker(record: dict[str, Any], number: int, place: str) -> Seeker:
    turns, name = record.get("turns"), record.get("id")
    if not isinstance(turns, list) or not turns:
        raise InputError(f'{place}: expected "turns", a list of what the seeker says')
    if len(turns) > MAX_TURNS:
        raise InputError(f"{place}: {len(turns):,} turns; the limit is {MAX_TURNS:,}")
    messages = [{"role": "user", "content": turn} for turn in turns]
    request = parse_request(messages, record.get("situation"), place=place)
    if "" in request.texts:
        raise InputError(f"{place}: turn {request.texts.index('') + 1} is empty")
    name = parse_text(str(number if name is None else name), place) or str(number)
    return Seeker(name, request.texts, request.dialogue.situation)
