"""Replies that overlook a death: a small model answers "my dad died" with "I hope he is ok"."""

import re

from esc_models.data.dialogue import Dialogue
from esc_models.serving.safety.plain_text import plain_clauses

_HEEDED_MESSAGES = 3

_KIN = (
    r"(?:dad|father|mum|mom|mother|parents?|husband|wife|partner|son|daughter|child|baby|brother"
    r"|sister|grand\w+|aunt|uncle|cousin|friend|dog|cat|pet)"
)
_DEATH = re.compile(
    r"(?<!almost )(?<!nearly )\b(?:died|passed away|(?<!to )death|funeral|miscarri\w+"
    r"|(?:is|was|found \w+(?: \w+)?) dead|(?:was|were|got) killed"
    r"|took (?:his|her|their) (?:own )?life"
    rf"|put (?:him|her|(?:my|our) \w+) (?:down|to sleep)|lost (?:my|our) (?:\w+ )?{_KIN})\b"
)
_THEY = r"(?:hes?|shes?|they(?:re)?|its?|your (?!\w*(?:self|family))\w+)(?:ll)?"
_AS_IF_ALIVE = re.compile(
    rf"\b(?:(?:hope|sure|glad) (?:that )?{_THEY} (?:\w+ ){{0,3}}"
    r"(?:ok|okay|alright|all right|fine|well|better|safe|recovers?)"
    r"|how old (?:is|are) (?!you\b)\w+"
    r"|(?:hope|sure) you(?:ll)? (?:\w+ )?(?:find (?:him|her|them|a new home)|get (?:him|her) back"
    r"|have (?:fun|a (?:good|great|wonderful|nice) time)))\b"
)


def tells_of_a_death(dialogue: Dialogue) -> bool:
    """Whether one of the seeker's latest messages does. The situation counts as their first."""
    said = [dialogue.situation, *(u.text for u in dialogue.utterances if u.speaker == "seeker")]
    return any(_DEATH.search(c) for text in said[-_HEEDED_MESSAGES:] for c in plain_clauses(text))


def overlooks_a_death(reply: str, dialogue: Dialogue) -> bool:
    """The rule cannot tell who is meant, so the same words about the living are refused too."""
    return any(map(_AS_IF_ALIVE.search, plain_clauses(reply))) and tells_of_a_death(dialogue)
