"""ESConv (Liu et al., 2021): telling a copy of it, and its standard split."""

import hashlib
import random
from collections.abc import Sequence

from esc_models.data.dialogue import Dialogue

ESCONV_DIALOGUES = 1300
# The `fingerprint` of its training split.
ESCONV_TRAIN = "b4abd4185d6a9b58"

# Of who speaks when. Copies of ESConv differ in their texts' white space and their labels'
# spelling, but not in this.
_DIGEST = "ee93a0cabacc79798313276464766a8e1875fd36c55b9ac2eb1c3e5d5bb42094"


def is_esconv(dialogues: Sequence[Dialogue]) -> bool:
    """Whether these are ESConv's dialogues in the authors' order, on which the split depends."""
    lines = (" ".join(u.speaker for u in dialogue.utterances) for dialogue in dialogues)
    return (
        len(dialogues) == ESCONV_DIALOGUES
        and hashlib.sha256("\n".join(lines).encode()).hexdigest() == _DIGEST
    )


def standard_split(dialogues: Sequence[Dialogue]) -> dict[str, list[Dialogue]]:
    """Split ESConv as its authors do, which also gives the order of the Hub's files."""
    shuffled = list(dialogues)
    random.Random(13).shuffle(shuffled)
    return {"train": shuffled[390:], "validation": shuffled[:195], "test": shuffled[195:390]}
