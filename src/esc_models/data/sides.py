"""Which dialogues of a corpus without a validation split are held out, by their own words."""

import logging
from collections.abc import Sequence

from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import cut_examples
from esc_models.data.repeats import openings, running_digests

logger = logging.getLogger(__name__)

_A_TENTH = 2**64 // 10


def held_positions(
    train: Sequence[Dialogue], unseen: Sequence[Dialogue | None] | None = None
) -> set[int]:
    """Of those whose opening's digest is in the lowest tenth, so that none depends on another.

    Only where that leaves a side without a reply does the nearest dialogue cross over.

    Args:
        unseen: What `Learned.unseen` gives for `train`. What a model has learned is not held out,
            so if that is all, nothing is.
    """
    answered = {n for n, dialogue in enumerate(train) if cut_examples(dialogue, "merged")}
    needed = answered if len(answered) > 1 else set(range(len(train)))
    keys = _keys(train, needed)
    free = {n: d for n, d in enumerate(train if unseen is None else unseen) if d is not None}
    scorable = {keys[n] for n in needed & free.keys() if _keeps_a_reply(free[n], n in answered)}
    if not scorable:
        return set()
    held = {keys[n] for n in free if keys[n] < _A_TENTH} | {min(scorable)}
    if all(n in free and keys[n] in held for n in needed):
        held.remove(max(keys[n] for n in needed))
    return {n for n in free if keys[n] in held}


def _keeps_a_reply(unseen: Dialogue, had_one: bool) -> bool:
    return not had_one or bool(cut_examples(unseen, "merged"))


def _keys(train: Sequence[Dialogue], needed: set[int]) -> list[int]:
    """Dialogues with one key stay together, so those `needed` must have two between them."""
    keys = [opening.digest for opening in openings(train)]
    if len({keys[n] for n in needed}) < 2:
        keys = [running_digests(dialogue)[-1] for dialogue in train]
    if len({keys[n] for n in needed}) < 2:
        logger.warning("All training dialogues are the same, so validation will mean nothing")
        keys = [_A_TENTH + n for n in range(len(train))]
    return keys
