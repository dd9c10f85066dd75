"""Which dialogues are published ones, and so may be cached. All others are someone's own."""

import hashlib
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from esc_models.data.dialogue import Dialogue

# Of ESConv, MultiESC's files, EmpatheticDialogues and our samples: `scripts/list_public.py`.
DIGESTS_FILE = Path(__file__).with_name("public.digests")
DIGEST_BYTES = 8


def are_public(dialogues: Iterable[Dialogue]) -> bool:
    """Whether each is word for word a published one. Any part of a corpus, in any order, is."""
    return all(dialogue_digest(dialogue) in _published() for dialogue in dialogues)


def dialogue_digest(dialogue: Dialogue) -> bytes:
    """Of all that a corpus says about it, so that any edit makes it private."""
    said = [(u.speaker, u.text, u.strategy, u.target) for u in dialogue.utterances]
    return hashlib.sha256(json.dumps([dialogue.situation, said]).encode()).digest()[:DIGEST_BYTES]


@cache
def _published() -> frozenset[bytes]:
    listed = DIGESTS_FILE.read_bytes()
    return frozenset(listed[n : n + DIGEST_BYTES] for n in range(0, len(listed), DIGEST_BYTES))
