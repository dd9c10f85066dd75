"""One way to write punctuation, for texts that keyboards and tokenisers have written otherwise."""

import re

_STRAIGHT = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201b\u02bc\u00b4\u2032\uff07", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
)
# What transformers 4's `clean_up_tokenization_spaces` joins, by which MultiESC scores. That also
# joins a quoted 'sorry' to the word before it.
_SPLIT_OFF = re.compile(r" (?=[.?!,]|(?:n't|'m|'s|'ve|'re)\b)")


def join_punctuation(text: str) -> str:
    """With straight quotes, and "I ' m here ." as "I'm here."."""
    return _SPLIT_OFF.sub("", text.translate(_STRAIGHT)).replace(" ' ", "'")
