"""Systems' replies, each beside the conversation that it answers."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from esc_models.core.errors import InputError
from esc_models.data.conversation import parse_messages
from esc_models.data.dialogue import parse_text
from esc_models.data.protocols import Example
from esc_models.evaluation.comparison.dialogues import find_dialogues
from esc_models.evaluation.results.matching import align
from esc_models.evaluation.results.prediction_file import conversation
from esc_models.evaluation.results.systems import Row, Run, System

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Case:
    """An example with each system's reply. `messages` are speakers with their texts."""

    example: str
    dialogue: str
    situation: str
    messages: list[tuple[str, str]]
    replies: dict[str, str]


def gather_cases(
    systems: Sequence[System], read_examples: Callable[[], list[Example]] | None
) -> list[Case]:
    """`read_examples` gives a corpus's, and is called only if no system has the conversations."""
    for system in systems:
        if len(system.runs) > 1:
            raise InputError(
                f"{system.name} has {len(system.runs)} runs, and raters judge one of a system; "
                "choose one, or give each a name of its own"
            )
    runs = [system.runs[0] for system in systems]
    aligned = align(runs)
    whole = (n for n, rows in enumerate(aligned) if all(map(_has_context, rows)))
    named = (n for n, rows in enumerate(aligned) if all("id" in row for row in rows))
    source = next(whole, next(named, 0))
    rows, path = aligned[source], str(runs[source].path)
    if all(map(_has_context, rows)):
        if read_examples:
            logger.info("--data is not read, since %s has the conversations", path)
        dialogues = _dialogues(runs)
    elif read_examples:
        found = _find(rows, read_examples(), path)
        rows = [{"id": example.id, **conversation(example)} for example in found]
        dialogues = [example.dialogue.id for example in found]
    else:
        raise InputError(
            f"{path}: raters need the conversations, and no system has them all; name the corpus "
            'with --data PATH, or give each line a "context" of {"role", "content"} messages'
        )
    cases = []
    for n, (example, row) in enumerate(zip(_names(rows), rows, strict=True)):
        replies = {s.name: each[n]["prediction"] for s, each in zip(systems, aligned, strict=True)}
        cases.append(Case(example, dialogues[n], *_told(row, f"{path}, {example}"), replies))
    return cases


def _has_context(row: Row) -> bool:
    """Other programs store a text, or texts without speakers, under that name."""
    context = row.get("context")
    return isinstance(context, list) and all(isinstance(message, dict) for message in context)


def _told(row: Row, place: str) -> tuple[str, list[tuple[str, str]]]:
    situation = parse_text(row.get("situation") or "", f'{place}, "situation"')
    if not row["context"]:
        return situation, []
    dialogue = parse_messages(row["context"], situation, f'{place}, "context"')
    return dialogue.situation, [(u.speaker, u.text) for u in dialogue.utterances if u.text]


def _dialogues(runs: Sequence[Run]) -> list[str]:
    """Of the first run's rows."""
    dialogues = find_dialogues(runs)[runs[0]]
    if not dialogues.known:
        logger.warning('No system has a "dialogue_id", so each reply counts as a dialogue')
    return list(map(str, dialogues.numbers))


def _names(rows: Sequence[Row]) -> list[str]:
    """The examples' ids if those tell them apart, or else their positions."""
    ids = [row.get("id", "") for row in rows]
    if all(ids) and len(set(ids)) == len(ids):
        return ids
    return [f"reply {number}" for number in range(1, len(rows) + 1)]


def _find(rows: Sequence[Row], examples: Sequence[Example], path: str) -> list[Example]:
    """By id, or else by position. The references must agree, lest replies be misplaced."""
    by_id = {example.id: example for example in examples}
    advice = "give the --data, --split and --protocol that the replies were made with"
    if all(row.get("id") in by_id for row in rows):
        found = [by_id[row["id"]] for row in rows]
    elif len(rows) <= len(examples):
        found = list(examples[: len(rows)])
    else:
        raise InputError(
            f"{path}: {len(rows):,} replies, but {len(examples):,} in the corpus; {advice}"
        )
    for number, (row, example) in enumerate(zip(rows, found, strict=True), 1):
        # Others lower-case and tokenise their references, and the paper protocol cuts them.
        ours, theirs = _letters(example.reply), _letters(row["reference"])
        if not ours.startswith(theirs) or (ours and not theirs):
            raise InputError(
                f"{path}, reply {number}: the reference is {row['reference']!r:.60}, but the "
                f"corpus's {example.id} has {example.reply!r:.60}; {advice}"
            )
    return found


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.casefold()))
