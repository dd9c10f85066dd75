"""A chat may open with the trouble itself, and with no situation.

ESConv's dialogues all have a situation, and nearly all open with greetings. A model that has seen
no others answers any first message with "Hello, how are you doing today?".
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from random import Random

from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import Example

_SMALL_TALK = re.compile(r"\bhow('s| is| are| r| about) (you|u|it going)\b|\band you\b", re.I)
_GREETING = re.compile(r"\W*(hi+|hello+|hey+|good (morning|afternoon|evening)|greetings)\b", re.I)
_TELLING_WORDS = 6
_GREETINGS = (
    Utterance("seeker", "Hi"),
    Utterance("supporter", "Hello, what is on your mind?", "Question"),
)


def opened_abruptly(
    dialogue: Dialogue, examples: Sequence[Example], share: float
) -> tuple[Dialogue, list[Example]]:
    """Each with a chance of `share`, the greetings go and the situation goes."""
    if not share:
        return dialogue, list(examples)
    draw = Random(repr([utterance.text for utterance in dialogue.utterances])).random
    if draw() < share:
        dialogue = replace(dialogue, situation="")
    cut = next((n for n, said in enumerate(dialogue.utterances) if _tells(said)), 0)
    later = [example for example in examples if example.start > cut]
    if draw() < share and later:
        dialogue = replace(dialogue, utterances=dialogue.utterances[cut:])
        examples = later[bool(_SMALL_TALK.search(later[0].reply)) :] or later
    else:
        cut = 0
    return dialogue, [Example(dialogue, e.start - cut, e.stop - cut) for e in examples]


def after_greetings(dialogue: Dialogue) -> Dialogue:
    """With greetings before a trouble that is too brief for training to have opened with it."""
    for first in dialogue.utterances[:1]:
        greets = _GREETING.match(first.text) or _SMALL_TALK.search(first.text)
        if first.speaker == "seeker" and not (greets or _tells(first)):
            return replace(dialogue, utterances=(*_GREETINGS, *dialogue.utterances))
    return dialogue


def _tells(said: Utterance) -> bool:
    is_long = len(said.text.split()) >= _TELLING_WORDS
    return said.speaker == "seeker" and is_long and not _SMALL_TALK.search(said.text)
