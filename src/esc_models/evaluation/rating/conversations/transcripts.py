"""The files that `converse` writes, as one case for each line of each seeker."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esc_models.core.errors import InputError
from esc_models.data.conversation import parse_messages
from esc_models.data.dialogue import parse_text
from esc_models.data.formats.records import read_records
from esc_models.evaluation.rating.cases import Case
from esc_models.evaluation.results.reply_layouts import KEYS
from esc_models.evaluation.results.system_names import name_paths, split_argument, unused_name

_ADVICE = "every system must answer the same seekers"


@dataclass(frozen=True)
class _Conversation:
    place: str
    situation: str
    lines: list[str]
    replies: list[str]


def is_transcript(argument: str) -> bool:
    """Whether the file of this PATH or NAME=PATH opens as `converse` writes one."""
    path = Path(split_argument(argument)[1])
    if not path.is_file():  # a pipe could not be read again
        return False
    try:
        first = next((record for _, record in read_records(path)), {})
    except InputError:
        return False
    return "messages" in first and not any(reply in first for reply, _ in KEYS)


def read_transcripts(arguments: Sequence[str]) -> list[Case]:
    """Each argument is PATH or NAME=PATH. A seeker's situation goes with their first line."""
    paths = _paths(arguments)
    systems = {name: _read(path) for name, path in paths.items()}
    first, *others = systems
    for other in others:
        _check_seekers(systems[first], systems[other], paths[first], paths[other])
    return [
        Case(
            f"{seeker}:{turn + 1}",
            seeker,
            "" if turn else script.situation,
            [("seeker", line)],
            {name: conversations[seeker].replies[turn] for name, conversations in systems.items()},
        )
        for seeker, script in systems[first].items()
        for turn, line in enumerate(script.lines)
    ]


def _paths(arguments: Sequence[str]) -> dict[str, str]:
    """By the system's name."""
    named = [split_argument(argument) for argument in arguments]
    given = {name for name, _ in named}
    made_up = iter(name_paths([path for name, path in named if not name]))
    paths: dict[str, str] = {}
    for name, path in named:
        if name in paths:
            raise InputError(f"{name} names both {paths[name]} and {path}; give each its own name")
        paths[name or unused_name(next(made_up), {*given, *paths})] = path
    return paths


def _read(path: str) -> dict[str, _Conversation]:
    """By the seeker's id."""
    conversations: dict[str, _Conversation] = {}
    for place, record in read_records(path):
        if record.get("id") in (None, "") or "messages" not in record:
            raise InputError(
                f'{place}: expected "id" and "messages", as `esc-models converse` writes them, '
                f"found the keys {list(record)!r:.100}"
            )
        stated = record["id"]
        seeker = parse_text(str(stated) if type(stated) is int else stated, f'{place}, "id"')
        if seeker in conversations:
            raise InputError(
                f"{place}: seeker {seeker!r} also stands in {conversations[seeker].place}; "
                "keep one conversation for each id"
            )
        conversations[seeker] = _conversation(record, place)
    if not conversations:
        raise InputError(f"{path}: no conversations in this file")
    return conversations


def _conversation(record: Mapping[str, Any], place: str) -> _Conversation:
    dialogue = parse_messages(record["messages"], record.get("situation"), place)
    speakers = [utterance.speaker for utterance in dialogue.utterances]
    if not speakers or speakers != ["seeker", "supporter"] * (len(speakers) // 2):
        raise InputError(
            f"{place}: expected messages of the user's, each followed by one of the assistant's, "
            f"found {', '.join(speakers) or 'none':.200}"
        )
    texts = [utterance.text for utterance in dialogue.utterances]
    return _Conversation(place, dialogue.situation, texts[::2], texts[1::2])


def _check_seekers(
    ours: Mapping[str, _Conversation],
    theirs: Mapping[str, _Conversation],
    our_path: str,
    their_path: str,
) -> None:
    for has, lacks, path in ((ours, theirs, their_path), (theirs, ours, our_path)):
        if missing := [seeker for seeker in has if seeker not in lacks]:
            more = f", nor {len(missing) - 1:,} more" if missing[1:] else ""
            raise InputError(
                f"{path}: no seeker {missing[0]!r} ({has[missing[0]].place}){more}; {_ADVICE}"
            )
    for seeker, script in ours.items():
        if difference := _difference(theirs[seeker], script):
            raise InputError(
                f"{theirs[seeker].place}: seeker {seeker!r} {difference} in {script.place}; "
                f"{_ADVICE}"
            )


def _difference(found: _Conversation, script: _Conversation) -> str | None:
    if found.situation != script.situation:
        return f"has the situation {found.situation!r:.60}, but {script.situation!r:.60}"
    if len(found.lines) != len(script.lines):
        return f"has {len(found.lines)} turn(s), but {len(script.lines)}"
    for turn, (said, scripted) in enumerate(zip(found.lines, script.lines, strict=True), 1):
        if said != scripted:
            return f"says {said!r:.60} in turn {turn}, but {scripted!r:.60}"
    return None
