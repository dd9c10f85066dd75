"""The encoder's input [t; I; C] of equation 3, and the segment that each of its tokens is in.

<s> situation </s> seeker: text emotion </s> supporter: text emotion </s> ... concepts </s>
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from enum import IntEnum

from transformers import PreTrainedTokenizerBase

from esc_models.data.dialogue import Dialogue


class Segment(IntEnum):
    HISTORY = 0
    EMOTION = 1
    SITUATION = 2
    CONCEPT = 3
    STRATEGY = 4


Tokens = list[tuple[int, int]]
"""Pairs of token id and segment."""


def text_ids(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> list[list[int]]:
    """Token ids of each text, in which a spelled-out "</s>" stays text."""
    if not texts:
        return []
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    return tokenizer(list(texts), **options)["input_ids"]


def _mark(ids: Sequence[int], segment: Segment) -> Tokens:
    return [(token, segment.value) for token in ids]


@dataclass(frozen=True)
class _Message:
    speaker: Tokens
    text: Tokens
    ending: Tokens

    def __len__(self) -> int:
        return len(self.speaker) + len(self.text) + len(self.ending)

    def within(self, room: int) -> Tokens:
        """Its tokens, less the start of its text if they exceed `room`."""
        tokens = self.speaker + self.text[max(len(self) - room, 0) :] + self.ending
        return tokens[max(len(tokens) - room, 0) :]


class TokenizedDialogue:
    """A dialogue tokenized once, from which the source of any of its replies is put together.

    An utterance's strategy is spelled out after its text if it is one of `shown`.
    """

    def __init__(
        self, dialogue: Dialogue, tokenizer: PreTrainedTokenizerBase, shown: Collection[str] = ()
    ) -> None:
        self._tokenizer = tokenizer
        self._separator = [tokenizer.eos_token_id]
        self._situation = text_ids(tokenizer, [dialogue.situation])[0]
        speakers, texts, strategies, emotions = (
            text_ids(tokenizer, parts)
            for parts in (
                [f" {utterance.speaker}:" for utterance in dialogue.utterances],
                [f" {utterance.text}" for utterance in dialogue.utterances],
                [f" ({u.strategy})" if u.strategy in shown else "" for u in dialogue.utterances],
                [f" {u.emotion}" if u.emotion else "" for u in dialogue.utterances],
            )
        )
        self._messages = [
            _Message(
                _mark(speaker, Segment.HISTORY),
                _mark(text, Segment.HISTORY),
                _mark(strategy, Segment.STRATEGY)
                + _mark(emotion, Segment.EMOTION)
                + _mark(self._separator, Segment.HISTORY),
            )
            for speaker, text, strategy, emotion in zip(
                speakers, texts, strategies, emotions, strict=True
            )
        ]

    def context(self, stop: int, length: int) -> tuple[Tokens, int]:
        """[t; I] before utterance `stop` within `length` tokens, and the first utterance in it.

        The oldest utterances go first. The situation and the newest utterance always stay: if
        the two alone are too long, each is cut down to no less than half of the room.
        """
        room = length - 2
        newest = len(self._messages[stop - 1]) if stop else 0
        situation = self.situation(max(room // 2, room - newest))
        history, first = self.history(0, stop, length - len(situation))
        return situation + history, first

    def situation(self, length: int) -> Tokens:
        """The start token, the first `length` tokens of t, and a separator."""
        # The start token counts as history, so that the strategy encoder has it too.
        start = _mark([self._tokenizer.bos_token_id], Segment.HISTORY)
        return start + _mark(self._situation[:length] + self._separator, Segment.SITUATION)

    def history(self, start: int, stop: int, length: int) -> tuple[Tokens, int]:
        """The newest of utterances `start` to `stop` that fit in `length`, and the first such."""
        first, tokens = stop, Tokens()
        while first > start and (
            first == stop or len(self._messages[first - 1]) <= length - len(tokens)
        ):
            first -= 1
            tokens = self._messages[first].within(length) + tokens
        return tokens, first

    def number(self, exchange: int) -> Tokens:
        """It tells how far the dialogue has come, which positions do not after a restart."""
        return _mark(text_ids(self._tokenizer, [f" {exchange}"])[0], Segment.HISTORY)

    def concepts(self, ranked: Sequence[str], length: int) -> tuple[Tokens, list[str]]:
        """C: as many of the best concepts as fit whole in `length` tokens, and their names."""
        ids: list[int] = []
        kept: list[str] = []
        pieces = text_ids(self._tokenizer, [f" {concept};" for concept in ranked])
        for concept, piece in zip(ranked, pieces, strict=True):
            if len(ids) + len(piece) >= length:
                break
            ids += piece
            kept.append(concept)
        return _mark(ids + self._separator if kept else [], Segment.CONCEPT), kept
