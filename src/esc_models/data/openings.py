"""A chat may open with the trouble itself, and with no situation.

ESConv's dialogues all have a situation, and nearly all open with greetings. A model that has seen
no others answers any first message with "Hello, how are you doing today?". And all are about a
trouble, so cutting them short alone teaches it to answer good news with "I am so sorry".
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from random import Random

from esc_models.data.corpus import read_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import Example

_WRITTEN = Path(__file__).parent / "corpora" / "openings.csv"
_SMALL_TALK = re.compile(r"\bhow('s| is| are| r| about) (you|u|it going)\b|\band you\b", re.I)
_TELLING_WORDS = 6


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


def written_openings(limit: int) -> list[Dialogue]:
    """Model-written first exchanges: good news, news that may be either, and brief troubles."""
    dialogues = read_corpus(_WRITTEN)["train"]
    return Random(0).sample(dialogues, min(limit, len(dialogues)))


def _tells(said: Utterance) -> bool:
    is_long = len(said.text.split()) >= _TELLING_WORDS
    return said.speaker == "seeker" and is_long and not _SMALL_TALK.search(said.text)
