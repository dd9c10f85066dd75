"""EmoCause (Kim et al., 2021): the words of a situation that cause its emotion."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esc_models.core.errors import InputError
from esc_models.data.formats.records import read_records

_FIELDS = {
    "original_situation": str,
    "tokenized_situation": list,
    "emotion": str,
    "annotation": list,
}


@dataclass(frozen=True, slots=True)
class CauseWords:
    """A situation and the words that people marked as the cause of its emotion.

    Args:
        text: The situation, exactly as in the file.
        emotion: One of EmpatheticDialogues' 32, such as "jealous".
        words: Each token's start and end in `text`. As in the corpus, a surplus space is a token.
        causes: Indices into `words`, ascending.
    """

    text: str
    emotion: str
    words: tuple[tuple[int, int], ...]
    causes: tuple[int, ...]


def read_emocause(path: str | Path) -> list[CauseWords]:
    """The situations of one file, such as the corpus's test.json."""
    situations = [_situation(record, place) for place, record in read_records(path)]
    if not situations:
        raise InputError(f"{path}: no situations in this file")
    return situations


def _situation(record: dict[str, Any], place: str) -> CauseWords:
    for key, kind in _FIELDS.items():
        if key not in record:
            raise InputError(f'{place}: no "{key}" among the keys {list(record)!r:.120}')
        if not isinstance(record[key], kind):
            expected = "text" if kind is str else "a list"
            raise InputError(f'{place}, "{key}": expected {expected}, found {record[key]!r:.60}')
    text, tokens = record["original_situation"], [*map(_bare, record["tokenized_situation"])]
    words = _offsets(text, tokens, place)
    causes = {_index(mark, tokens, place) for mark in record["annotation"]}
    return CauseWords(text, record["emotion"].strip("_ "), words, tuple(sorted(causes)))


def _bare(token: Any) -> Any:
    """A token without padding, unless it is one of those that are only space."""
    return (token.strip() or token) if isinstance(token, str) else token


def _offsets(text: str, tokens: list[Any], place: str) -> tuple[tuple[int, int], ...]:
    offsets, end = [], 0
    for index, token in enumerate(tokens):
        start = text.find(token, end) if token and isinstance(token, str) else -1
        if start < 0 or text[end:start].strip():
            raise InputError(
                f"{place}: token {index} is {token!r:.60}, "
                f"but the situation goes on with {text[end:]!r:.60}"
            )
        end = start + len(token)
        offsets.append((start, end))
    return tuple(offsets)


def _index(mark: object, tokens: list[str], place: str) -> int:
    match mark:
        case [str(word), int(index)] if 0 <= index < len(tokens) and tokens[index] == _bare(word):
            return index
    raise InputError(f"{place}: the annotation {mark!r:.60} is not a token and its index from 0")
