"""One way to write punctuation, for texts that keyboards and tokenisers have written otherwise."""

_STRAIGHT = str.maketrans(
    dict.fromkeys("\u2018\u2019\u201b\u02bc\u00b4\u2032\uff07", "'")
    | dict.fromkeys("\u201c\u201d\u201e", '"')
)
# What transformers 4's `clean_up_tokenization_spaces` joins, in its order. MultiESC scores by it.
_SPLIT_OFF = (" .", " ?", " !", " ,", " ' ", " n't", " 'm", " 's", " 've", " 're")


def join_punctuation(text: str) -> str:
    """With straight quotes, and "I ' m here ." as "I'm here."."""
    text = text.translate(_STRAIGHT)
    for spaced in _SPLIT_OFF:
        text = text.replace(spaced, spaced.strip())
    return text
