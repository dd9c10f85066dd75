"""Keep what the page's downloads mark as a crisis or as the guard's words out of a corpus."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from esc_models.data.dialogue import Dialogue, Utterance

logger = logging.getLogger(__name__)


def without_marked(dialogue: Dialogue, messages: Sequence[Mapping[str, Any]]) -> Dialogue:
    """`messages` has the file's fields for each of the dialogue's utterances.

    It ends before its first answer to a crisis, since each later reply answers that crisis too.
    Another fixed reply goes together with what it answers, which the next reply must not seem to.
    """
    kept: list[Utterance] = []
    for utterance, message in zip(dialogue.utterances, messages, strict=True):
        is_reply = utterance.speaker == "supporter"
        if is_reply and message.get("crisis") is True:
            break
        if is_reply and message.get("stand_in"):
            while kept and kept[-1].speaker == "seeker":
                kept.pop()
        else:
            kept.append(utterance)
    if left_out := len(messages) - len(kept):
        logger.warning(
            '%s: messages left out for a "crisis" or "stand_in" mark: %d', dialogue.origin, left_out
        )
    return replace(dialogue, utterances=tuple(kept))
