"""The guard's fixed words, from `words.yaml`, and which of them a message holds."""

from collections.abc import Mapping, Sequence
from functools import partial
from importlib.resources import files
from typing import Any

import yaml

from esc_models.core.memo import Memo

WORDS: dict[str, Any] = yaml.safe_load((files(__package__) / "words.yaml").read_text("utf-8"))
QUESTIONS: dict[str, dict[str, Any]] = WORDS["questions"]

Said = Mapping[str, int]
"""The lines that a conversation has had, each with the number of the latest reply that held it."""

_ENTRIES = [e for part in ("any", "calm", *WORDS["plans"]) for e in WORDS[part].values()]
_QUESTION_OF = {line: name for name, question in QUESTIONS.items() for line in question["say"]}
LINES: tuple[str, ...] = (
    *WORDS["help"].values(),
    *_QUESTION_OF,
    *dict.fromkeys(line for entry in _ENTRIES for line in entry.get("say", ())),
    *(line for lines in WORDS["feelings"].values() for line in lines),
)

_found: Memo[str, tuple[str, ...]] = Memo()


def lines_in(text: str) -> tuple[str, ...]:
    return _found([text], partial(map, _search))[0]


def question_in(lines: Sequence[str]) -> str | None:
    return next((_QUESTION_OF[line] for line in lines if line in _QUESTION_OF), None)


def freshest(lines: Sequence[str], said: Said) -> str:
    """The first that was never said, or else the one said longest ago."""
    return min(lines, key=lambda line: said.get(line, -1))


def _search(text: str) -> tuple[str, ...]:
    return tuple(line for line in LINES if line in text)
