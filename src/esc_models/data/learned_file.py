"""The file in which a checkpoint keeps the digests of the dialogues that it learned."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from esc_models.core.array_file import ArrayFile
from esc_models.core.format import Name, find_file
from esc_models.data.learned import Learned

LEARNED_FILE = "learned_dialogues.safetensors"

_FILE = ArrayFile("record of learned dialogues", "esc_learned_dialogues", 1)


def save_learned(learned: Learned, folder: Path) -> None:
    """Sorted, to tell nothing of the corpus's order."""
    digests = np.array(sorted(learned.digests), np.uint64)
    # A processor that was never fitted cannot speak for the model that is saved beside it.
    is_whole = np.array([learned.is_whole and bool(learned.digests)])
    _FILE.save(folder / LEARNED_FILE, {"digests": digests, "is_whole": is_whole})


def load_learned(checkpoint: Name, hub: Mapping[str, Any]) -> Learned:
    """A checkpoint without the file may have learned anything."""
    if (path := find_file(checkpoint, LEARNED_FILE, hub)) is None:
        return Learned(is_whole=False)
    arrays = _FILE.load(path)
    if arrays.keys() != {"digests", "is_whole"} or arrays["digests"].dtype != np.uint64:
        raise _FILE.damaged(path)
    return Learned(frozenset(arrays["digests"].ravel().tolist()), bool(arrays["is_whole"].all()))
