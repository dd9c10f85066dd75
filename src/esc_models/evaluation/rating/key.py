"""The key: whose sheet each item code stands in, and which systems wrote the replies beside it."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.data.formats.records import read_text
from esc_models.evaluation.rating.studies import (
    CONVERSATIONS,
    MARK,
    STUDIES,
    Aspect,
    Study,
    preference,
)

# Format 1 had no study of conversations, and so no `letters`, `turn` or `message`.
FORMAT_VERSION = 2


@dataclass(frozen=True)
class Entry:
    """A row of one rater's sheet. `systems` and their `replies` are in the order shown.

    In a study of conversations, `dialogue` is the seeker's id and `letters` has one for each of
    `systems`. A row there has the reply to a `turn`'s `message`, or else two systems and no reply.
    """

    rater: int
    example: str
    dialogue: str
    systems: list[str]
    replies: list[str]
    letters: str = ""
    turn: int = 0
    message: str = ""


@dataclass(frozen=True)
class Key:
    """`entries` are by item code, in the order of the sheets' rows."""

    study: str
    seed: int
    systems: list[str]
    entries: dict[str, Entry]

    def layout(self) -> Study:
        """The study, less any aspect that no row asks about, as a preference among one system."""
        study = STUDIES[self.study]
        names = {aspect.name for entry in self.entries.values() for aspect in self.asked(entry)}
        return replace(study, aspects=tuple(a for a in study.aspects if a.name in names))

    def asked(self, entry: Entry) -> tuple[Aspect, ...]:
        if self.study != CONVERSATIONS:
            return STUDIES[self.study].aspects
        return (MARK,) if entry.replies else (preference(entry.letters),)

    def by_rater(self) -> dict[int, dict[str, Entry]]:
        sheets: dict[int, dict[str, Entry]] = {}
        for code, entry in self.entries.items():
            sheets.setdefault(entry.rater, {})[code] = entry
        return sheets

    def to_json(self) -> str:
        return json.dumps({"format_version": FORMAT_VERSION} | asdict(self), indent=1) + "\n"


def read_key(path: Path) -> Key:
    foreign = InputError(
        f"{path}: not a key as `esc-models rate sheets` writes it; "
        "give the key first, then the sheets"
    )
    if path.suffix.lower() == ".xlsx" or path.is_dir():
        raise foreign
    text = read_text(path)
    try:
        stored = json.loads(text)
        version = stored["format_version"]
        if version in range(1, FORMAT_VERSION + 1):
            entries = {code: Entry(**entry) for code, entry in stored["entries"].items()}
            key = Key(stored["study"], stored["seed"], stored["systems"], entries)
            if not _is_sound(key):
                raise foreign
            return key
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise foreign from error
    raise InputError(
        f"{path}: a key of format {version!r:.20}, and this release reads up to format "
        f"{FORMAT_VERSION}; upgrade esc-models"
    )


def _is_sound(key: Key) -> bool:
    names = set(key.systems)
    return bool(key.entries) and all(
        isinstance(entry.rater, int)
        and isinstance(entry.turn, int)
        and len(entry.systems) == len(names & set(entry.systems))
        and _has_shape(entry, key)
        and all(
            isinstance(text, str)
            for text in [
                entry.example,
                entry.dialogue,
                entry.letters,
                *entry.systems,
                *entry.replies,
            ]
        )
        for entry in key.entries.values()
    )


def _has_shape(entry: Entry, key: Key) -> bool:
    shape = len(entry.systems), len(entry.replies), len(entry.letters)
    if key.study == CONVERSATIONS:
        return shape in ((1, 1, 1), (2, 0, 2))
    width = len(STUDIES[key.study].replies)
    return shape == (width, width, 0) and (width == 1 or key.systems[0] in entry.systems)
