"""Which split a name stands for, and a fingerprint that tells a copy of one."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.data.dialogue import Dialogue

SPLITS = ("train", "validation", "test")

Assigned = list[tuple[str | None, Dialogue]]
"""Dialogues, each with the split that it states itself."""

_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def parse_split(name: object, place: str) -> str:
    split = _NAMES.get(name.strip().lower()) if isinstance(name, str) else None
    if split is None:
        raise InputError(f"{place}: unknown split {name!r:.60}; use one of {', '.join(_NAMES)}")
    return split


def split_of_file(path: Path) -> str | None:
    return split_of_name(path.stem)


def split_of_name(name: str) -> str | None:
    """The split that a word of the name gives, unless its words give several."""
    splits = {_NAMES[word] for word in re.findall(r"[^\W\d_]+", name.lower()) if word in _NAMES}
    return splits.pop() if len(splits) == 1 else None


def fingerprint(dialogues: Sequence[Dialogue]) -> str:
    """A copy of a corpus under any file name is known by the lengths of its dialogues."""
    lengths = [sum(bool(u.text) for u in dialogue.utterances) for dialogue in dialogues]
    return hashlib.sha256(repr(lengths).encode()).hexdigest()[:16]
