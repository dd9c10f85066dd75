"""ESConv's eight support strategies, and the other ways in which files spell them."""

import re

from esc_models.data.dialogue import parse_text

STRATEGIES = (
    "Question",
    "Restatement or Paraphrasing",
    "Reflection of feelings",
    "Self-disclosure",
    "Affirmation and Reassurance",
    "Providing Suggestions",
    "Information",
    "Others",
)


def _spelling(label: str) -> str:
    # Releases disagree on plurals: "Questions" and "Other" are older than "Question" and "Others".
    return re.sub(r"[\W_]", "", label.casefold().replace("&", "and")).removesuffix("s")


_BY_SPELLING = {_spelling(name): name for name in STRATEGIES}


def parse_strategy(label: object, place: str) -> str | None:
    """One of `STRATEGIES` however it is spelled, None for no label, any other label as it is."""
    if label is None:
        return None
    text = parse_text(label, f"{place}, strategy")
    return _BY_SPELLING.get(_spelling(text), text) or None
