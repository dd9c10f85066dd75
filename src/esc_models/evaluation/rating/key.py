"""The key: whose sheet each item code stands in, and which systems wrote the replies beside it."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.data.formats.records import read_text
from esc_models.evaluation.rating.studies import STUDIES

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Entry:
    """A row of one rater's sheet. `systems` and their `replies` are in the order shown."""

    rater: int
    example: str
    dialogue: str
    systems: list[str]
    replies: list[str]


@dataclass(frozen=True)
class Key:
    """`entries` are by item code, in the order of the sheets' rows."""

    study: str
    seed: int
    systems: list[str]
    entries: dict[str, Entry]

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
        if version == FORMAT_VERSION:
            entries = {code: Entry(**entry) for code, entry in stored["entries"].items()}
            key = Key(stored["study"], stored["seed"], stored["systems"], entries)
            if not _is_sound(key):
                raise foreign
            return key
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise foreign from error
    raise InputError(
        f"{path}: a key of format {version!r:.20}, and this release reads format "
        f"{FORMAT_VERSION}; upgrade esc-models"
    )


def _is_sound(key: Key) -> bool:
    width, names = len(STUDIES[key.study].replies), set(key.systems)
    return bool(key.entries) and all(
        isinstance(entry.rater, int)
        and len(entry.replies) == len(entry.systems) == len(names & set(entry.systems)) == width
        and (width == 1 or key.systems[0] in entry.systems)
        and all(
            isinstance(text, str)
            for text in [entry.example, entry.dialogue, *entry.systems, *entry.replies]
        )
        for entry in key.entries.values()
    )
