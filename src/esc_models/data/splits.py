"""Which split a name stands for, and ESConv's standard split."""

import hashlib
import random
import re
from collections.abc import Sequence
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.data.dialogue import Dialogue

SPLITS = ("train", "validation", "test")

Assigned = list[tuple[str | None, Dialogue]]
"""Dialogues, each with the split that it states itself."""

ESCONV_DIALOGUES = 1300

# Of who speaks when. Copies of ESConv differ in their texts' white space and their labels'
# spelling, but not in this.
_ESCONV_DIGEST = "ee93a0cabacc79798313276464766a8e1875fd36c55b9ac2eb1c3e5d5bb42094"
# The `fingerprint` of its training split.
ESCONV_TRAIN = "b4abd4185d6a9b58"

_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    "test": "test",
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


def is_esconv(dialogues: Sequence[Dialogue]) -> bool:
    """Whether these are ESConv's dialogues in the authors' order, on which the split depends."""
    return len(dialogues) == ESCONV_DIALOGUES and _speakers_digest(dialogues) == _ESCONV_DIGEST


def fingerprint(dialogues: Sequence[Dialogue]) -> str:
    """A copy of a corpus under any file name is known by the lengths of its dialogues."""
    lengths = [sum(bool(u.text) for u in dialogue.utterances) for dialogue in dialogues]
    return hashlib.sha256(repr(lengths).encode()).hexdigest()[:16]


def standard_split(dialogues: Sequence[Dialogue]) -> dict[str, list[Dialogue]]:
    """Split ESConv as its authors do, which also gives the order of the Hub's files."""
    shuffled = list(dialogues)
    random.Random(13).shuffle(shuffled)
    return {"train": shuffled[390:], "validation": shuffled[:195], "test": shuffled[195:390]}


def _speakers_digest(dialogues: Sequence[Dialogue]) -> str:
    lines = (" ".join(u.speaker for u in dialogue.utterances) for dialogue in dialogues)
    return hashlib.sha256("\n".join(lines).encode()).hexdigest()
