"""Records from JSON or a dataset as dialogues: one for each record, or a table's rows."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from esc_models.core.errors import InputError
from esc_models.data.dialogue import Dialogue
from esc_models.data.formats.forms import FORMS, form_of, unwrap
from esc_models.data.formats.header import Row, is_header
from esc_models.data.formats.layout import COLUMNS, Layout, name_key
from esc_models.data.formats.tables import parse_table
from esc_models.data.formats.turns import RecordReader
from esc_models.data.punctuation import join_punctuation
from esc_models.data.splits import Assigned

Records = Sequence[tuple[str, dict[str, Any]]]
"""Each with its place, which starts with its source."""


def parse_objects(records: Records, layout: Layout, source: str, protocol: str) -> Assigned:
    if not records:
        raise InputError(f"{source}: no dialogues in this file")
    records = [(place, unwrap(record, place)) for place, record in records]
    keys = list(dict.fromkeys(key for _, record in records for key in record))
    header = Row(records[0][0].removeprefix(f"{source}, "), keys)
    if _is_table(header, records[0][1], layout):
        rows = (
            Row(place.removeprefix(f"{source}, "), [record.get(key) for key in keys])
            for place, record in records
        )
        assigned = parse_table(header, rows, layout, source)
    else:
        reader = RecordReader(layout, [record for _, record in records])
        assigned = [reader.read(record, place) for place, record in records]
        reader.finish(source)
    if protocol != "paper":
        return assigned
    if not any(_is_multiesc(record) for _, record in records):
        raise InputError(
            f"{source}: the paper protocol needs MultiESC's files; get valid.txt and test.txt from "
            "https://github.com/lwgkzl/MultiESC and give their folder"
        )
    return [(split, _joined(dialogue)) for split, dialogue in assigned]


def _joined(dialogue: Dialogue) -> Dialogue:
    """MultiESC's files split punctuation off, which a model would copy, and its scorer undoes."""
    utterances = (replace(u, text=join_punctuation(u.text)) for u in dialogue.utterances)
    return replace(dialogue, utterances=tuple(utterances))


def _is_table(header: Row, first: Mapping[str, Any], layout: Layout) -> bool:
    lists = {name_key(key) for key, value in first.items() if isinstance(value, list)}
    if lists & {"dialog", "messages", name_key(layout.dialogue_column or "dialog")}:
        return False
    if is_header(header, layout):
        # A post and its reply may follow a list of earlier turns.
        has_turns = any(form.turns in lists for form in FORMS.values())
        return not (layout.seeker_column and has_turns and form_of(first))
    if lists or {"dialog", "messages"} & {*header.names}:
        return False
    # Exchanges that share ids are rows too. The table's message is the one that names the flags.
    has_ids = name_key(COLUMNS["dialogue"]) in map(name_key, first)
    return has_ids or not form_of(first)


def _is_multiesc(record: Mapping[str, Any]) -> bool:
    """Only MultiESC's records list their merged turns' strategies."""
    turns = record.get("dialog")
    return isinstance(turns, list) and any(
        isinstance(turn, dict) and turn.get("all_strategy") is not None for turn in turns
    )
