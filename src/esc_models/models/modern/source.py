"""The encoder's input [t; I; C] of equation 3, and the segment that each of its tokens is in.

<s> situation </s> seeker: text emotion </s> supporter: text emotion </s> ... concepts </s>
"""

from array import array
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from itertools import repeat
from typing import Any, NamedTuple

from transformers import PreTrainedTokenizerBase

from esc_models.core.memo import Memo
from esc_models.core.tokenizer import text_ids
from esc_models.data.dialogue import Dialogue


class Segment(IntEnum):
    HISTORY = 0
    EMOTION = 1
    SITUATION = 2
    CONCEPT = 3
    STRATEGY = 4


Tokens = list[tuple[int, int]]
"""Pairs of token id and segment."""


@dataclass(frozen=True)
class Block:
    """A stretch of the source. `whole` counts its uncut messages, a situation as one."""

    tokens: Tokens
    whole: int = 0
    concepts: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.tokens)

    def __add__(self, other: "Block") -> "Block":
        whole = self.whole + other.whole
        return Block(self.tokens + other.tokens, whole, self.concepts + other.concepts)


def as_row(blocks: Sequence[Block], numbered: bool) -> dict[str, Any]:
    """A source as the model's inputs and its concepts' names; if `numbered`, with `block_ids`."""
    row: dict[str, Any] = {
        "input_ids": [token for block in blocks for token, _ in block.tokens],
        "segment_ids": [segment for block in blocks for _, segment in block.tokens],
    }
    if numbered:
        row["block_ids"] = [number for number, block in enumerate(blocks) for _ in block.tokens]
    return row | {"concepts": [concept for block in blocks for concept in block.concepts]}


def mark(ids: Sequence[int], segment: Segment) -> Tokens:
    return list(zip(ids, repeat(segment.value)))


class _Speller:
    """A tokenizer that remembers: the turn-causal form needs every message's length at every turn.

    `label` and `ending` are for our own few words, and their results must be left as they are.
    """

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        self._tokenizer = tokenizer
        self._known: Memo[str, Sequence[int]] = Memo()
        self.label = lru_cache(2**15)(self._label)
        self.ending = lru_cache(2**10)(self._ending)

    def texts(self, texts: Sequence[str]) -> list[Sequence[int]]:
        return self._known(
            texts, lambda new: (array("i", ids) for ids in text_ids(self._tokenizer, new))
        )

    def _label(self, text: str, segment: Segment) -> Tokens:
        return mark(text_ids(self._tokenizer, [text])[0], segment)

    def _ending(self, strategy: str | None, emotion: str | None) -> Tokens:
        return (
            self._label("" if strategy is None else f" ({strategy})", Segment.STRATEGY)
            + self._label(f" {emotion}" if emotion else "", Segment.EMOTION)
            + mark([self._tokenizer.eos_token_id], Segment.HISTORY)
        )


@lru_cache(maxsize=4)
def _speller(tokenizer: PreTrainedTokenizerBase, added_tokens: int) -> _Speller:
    """Once a token is added, the same texts may have other ids."""
    return _Speller(tokenizer)


class _Message(NamedTuple):
    speaker: Tokens
    text: Sequence[int]
    ending: Tokens

    @property
    def length(self) -> int:
        return len(self.speaker) + len(self.text) + len(self.ending)

    def within(self, room: int) -> Tokens:
        """Its tokens, less the start of its text if they exceed `room`."""
        text = mark(self.text[max(self.length - room, 0) :], Segment.HISTORY)
        tokens = self.speaker + text + self.ending
        return tokens if len(tokens) <= room else tokens[len(tokens) - room :]


class TokenizedDialogue:
    """A dialogue tokenized once, from which the source of any of its replies is put together.

    An utterance's strategy is spelled out after its text if it is one of `shown`.
    """

    def __init__(
        self, dialogue: Dialogue, tokenizer: PreTrainedTokenizerBase, shown: Collection[str] = ()
    ) -> None:
        self._tokenizer = tokenizer
        self._separator = [tokenizer.eos_token_id]
        self._speller = speller = _speller(tokenizer, len(tokenizer.added_tokens_decoder))
        self._situation, *texts = speller.texts(
            [dialogue.situation, *(f" {utterance.text}" for utterance in dialogue.utterances)]
        )
        self._messages = [
            _Message(
                speller.label(f" {u.speaker}:", Segment.HISTORY),
                text,
                speller.ending(u.strategy if u.strategy in shown else None, u.emotion),
            )
            for u, text in zip(dialogue.utterances, texts, strict=True)
        ]

    def context(self, stop: int, length: int) -> tuple[Block, int]:
        """[t; I] before utterance `stop` within `length` tokens, and the first utterance in it.

        The oldest utterances go first. The situation and the newest utterance always stay: if
        the two alone are too long, each is cut down to no less than half of the room.
        """
        room = length - 2
        newest = self._messages[stop - 1].length if stop else 0
        situation = self.situation(max(room // 2, room - newest))
        history, first = self.history(0, stop, length - len(situation))
        return situation + history, first

    def situation(self, length: int) -> Block:
        """The start token, the first `length` tokens of t, and a separator."""
        # The start token counts as history, so that the strategy encoder has it too.
        start = mark([self._tokenizer.bos_token_id], Segment.HISTORY)
        text = mark([*self._situation[:length], *self._separator], Segment.SITUATION)
        return Block(start + text, whole=int(0 < len(self._situation) <= length))

    def history(self, start: int, stop: int, length: int) -> tuple[Block, int]:
        """The newest of utterances `start` to `stop` that fit in `length`, and the first such."""
        first, tokens = stop, Tokens()
        while first > start and (
            first == stop or self._messages[first - 1].length <= length - len(tokens)
        ):
            first -= 1
            tokens = self._messages[first].within(length) + tokens
        whole = sum(message.length <= length for message in self._messages[first:stop])
        return Block(tokens, whole), first

    def number(self, exchange: int) -> Block:
        """It tells how far the dialogue has come, which positions do not after a restart."""
        return Block(self._speller.label(f" {exchange}", Segment.HISTORY))

    def concepts(self, ranked: Sequence[str], length: int) -> Block:
        """C: as many of the best concepts as fit whole in `length` tokens."""
        tokens = Tokens()
        kept: list[str] = []
        for concept in ranked:
            piece = self._speller.label(f" {concept};", Segment.CONCEPT)
            if len(tokens) + len(piece) >= length:
                break
            tokens += piece
            kept.append(concept)
        ending = mark(self._separator, Segment.CONCEPT) if kept else []
        return Block(tokens + ending, concepts=tuple(kept))
