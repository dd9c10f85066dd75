"""When two dialogues are the same one: copies, and a dialogue before and after it grew."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from esc_models.data.dialogue import Dialogue, Utterance

# Of the seeker's words, since a service may greet everyone alike at any length. In UTF-8, so that
# fewer Chinese characters will do.
_OPENING_BYTES = 24
# An opening after which dialogues go on in more ways than this is a form's or a button's text.
_MOST_SEQUELS = 10


class Opening(NamedTuple):
    """A dialogue's first `length` messages.

    The digest leaves out the reply that ends them, so several answers to one post share it.
    """

    length: int
    digest: int


def group_copies(dialogues: Iterable[Dialogue]) -> list[list[int]]:
    """The positions of each dialogue's copies, in the order of their first.

    Copies have the same words from the same speakers. Letter case, spacing, punctuation, the
    strategies and the situation may differ: a model that learned one knows the other's replies.
    """
    groups: dict[int, list[int]] = {}
    for position, dialogue in enumerate(dialogues):
        groups.setdefault(running_digests(dialogue)[-1], []).append(position)
    return list(groups.values())


def running_digests(dialogue: Dialogue) -> list[int]:
    """64 bits for its first 0, 1, 2... messages. Checkpoints store them, so they must stay."""
    digest, digests = hashlib.sha256(), [0]
    for utterance in dialogue.utterances:
        digest.update(f"{utterance.speaker}\0{_words(utterance.text)}\0".encode())
        digests.append(int.from_bytes(digest.digest()[:8], "big"))
    return digests


def openings(dialogues: Sequence[Dialogue]) -> list[Opening]:
    """What tells each dialogue from others, and stays as it is when messages are added.

    That is all up to the reply to the seeker's first few words, or to the next few where those are
    a formula. A dialogue that has not come so far has all up to its last reply.
    """
    choices = list(map(_possible_openings, dialogues))
    sequels = defaultdict(set)
    for own in choices:
        for shorter, longer in pairwise(own):
            sequels[shorter].add(longer)
    return [next((o for o in own if len(sequels[o]) <= _MOST_SEQUELS), own[-1]) for own in choices]


def _possible_openings(dialogue: Dialogue) -> list[Opening]:
    digests, found, said = running_digests(dialogue), [], 0
    last, is_asked = Opening(len(digests) - 1, digests[-1]), False
    for before, utterance in enumerate(dialogue.utterances):
        if utterance.speaker == "seeker":
            said += len(_words(utterance.text).encode())
        elif is_asked:
            last = Opening(before + 1, digests[before])
            if said >= _OPENING_BYTES:
                found.append(last)
                said = 0
        is_asked = utterance.speaker == "seeker"
    return found if last in found[-1:] else [*found, last]


def is_brief(messages: Iterable[Utterance]) -> bool:
    """Whether the seeker says too little in them to tell one dialogue from another."""
    return (
        sum(len(_words(u.text).encode()) for u in messages if u.speaker == "seeker")
        < _OPENING_BYTES
    )


def _words(text: str) -> str:
    # Not \W, which would take emoji and the vowel signs of Indic scripts too.
    return re.sub(r"[ -/:-@\[-`{-~\u2010-\u2027]+", "", text.casefold()) or text
