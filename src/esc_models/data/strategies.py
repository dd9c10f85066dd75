"""ESConv's eight support strategies, and the other ways in which files spell a strategy."""

import logging
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence

from esc_models.data.dialogue import parse_text
from esc_models.data.formats.layout import name_key

logger = logging.getLogger(__name__)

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

# How programs and people write that a cell is empty.
_PLACEHOLDERS = {"", "na", "n/a", "#n/a", "nan", "none", "null", "\\n"}


def _spelling(label: str) -> str:
    # Releases disagree on plurals: "Questions" and "Other" are older than "Question" and "Others".
    plain = unicodedata.normalize("NFKC", label).casefold().replace("&", "and")
    return re.sub(r"[\W_]", "", plain).removesuffix("s")


_BY_SPELLING = {_spelling(name): name for name in STRATEGIES}


def parse_strategy(label: object, place: str) -> str | None:
    """One of `STRATEGIES` however it is spelled, None for no label, any other label as it is."""
    if label is None:
        return None
    text = parse_text(label, f"{place}, strategy")
    return _BY_SPELLING.get(_spelling(text), text) or None


def label_key(label: str) -> str:
    """What a label's spellings have in common. A mark at a digit counts: "1.1" is not "11"."""
    bare = label.strip("[]") or label  # as generators write a strategy's token
    return name_key(re.sub(r"[._-](?=\d)", lambda mark: f"<{ord(mark[0])}>", bare))


def usual_spellings(labels: Iterable[str], source: str) -> dict[str, str]:
    """For each label that differs from a commoner one only in letter case or spacing, that one."""
    commonest: dict[str, str] = {}
    rarer = {}
    for label, count in Counter(labels).most_common():
        if (usual := commonest.setdefault(label_key(label), label)) != label:
            logger.info("%s: the strategy %.60r is read as %.60r", source, label, usual)
            rarer[label] = usual
        elif name_key(label) in _PLACEHOLDERS:
            logger.warning(
                "%s: %r (%d) is read as a strategy's name; for no strategy, leave it empty",
                *(source, label, count),
            )
    return rarer


def one_spelling(labels: Sequence[str]) -> list[str]:
    """Each label as `STRATEGIES` spells it, or else as its first spelling among these does."""
    first: dict[str, str] = {}
    parsed = {label: parse_strategy(label, "strategy") or label for label in dict.fromkeys(labels)}
    spelled = {label: first.setdefault(label_key(name), name) for label, name in parsed.items()}
    return [spelled[label] for label in labels]


def find_strategy(name: str, names: Sequence[str]) -> int | None:
    """The place in `names` of that very name, or else of one that is only spelled otherwise."""
    if name in names:
        return names.index(name)
    spelling = parse_strategy(name, "strategy") or ""
    if spelling in names:
        return names.index(spelling)
    alike = (n for n, known in enumerate(names) if label_key(known) == label_key(spelling))
    return next(alike, None)
