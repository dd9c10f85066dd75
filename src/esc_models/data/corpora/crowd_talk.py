"""Replies in which ESConv's crowd workers talk about their task and not with the seeker."""

import re
from collections.abc import Iterable

from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import cut_examples

_CHAT = r"(the|this|our) (chat|conversation|convo|session|hit|task|test)"
_PRESS = r"\b(press|click|hit|push|select|choose)(ing)?( on)?( the)?"
_OUR_END = r"\b(your|my|this) end\b"
_PATTERNS = (
    r"\b(m-?)?turk(ers?|ing)?\b|\brequester\b|(?-i:\bHITs?\b)",
    r"\b(the|a|your|this|that) (survey|question+ai?rie?|question+aire)\b|\btake survey",
    rf"{_PRESS} \W?(quit|finish|end|stop)\b",
    r"\b(quit|finish|end|exit|stop)\W? (button|option)|\b(the|a) (green |red |two )?buttons?\b",
    r"\b(finish and quit|quit and finish|quit first)\b|\b(can|could) you( please)? quit\W*$",
    rf"\b(end|finish|close|quit|complete|submit|exit|rate)(ing)? {_CHAT}\b",
    rf"{_OUR_END}.*\b(quit|press)|\b(quit|press).*{_OUR_END}|\bquit\W+I can'?t\W*$",
    r"\b(ten|10|enough|minimum( of)?|more) (messages|turns|utterances)\b|\bminute mark\b",
    r"\b(of us|we)( both| will| won't| can)* (gets?|be) (paid|compensated)\b",
)
_CROWD_TALK = re.compile("|".join(_PATTERNS), re.IGNORECASE)
# No real reply is longer, and the patterns with gaps take quadratic time.
_SEARCHED_CHARACTERS = 2000


def is_crowd_talk(reply: str) -> bool:
    return bool(_CROWD_TALK.search(reply[:_SEARCHED_CHARACTERS]))


def crowd_talk_in(dialogues: Iterable[Dialogue], protocol: str) -> set[str]:
    """The ids of such examples. Outside ESConv, "before we end the chat" is said to the seeker."""
    esconv = (dialogue for dialogue in dialogues if dialogue.in_esconv_train)
    return {e.id for d in esconv for e in cut_examples(d, protocol) if is_crowd_talk(e.reply)}
