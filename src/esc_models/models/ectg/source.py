"""The turns of a conversation that ECTG reads, as the tokens of its two encoders."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import accumulate, chain, groupby, islice, takewhile
from typing import Any, NamedTuple

from tokenizers import Tokenizer
from transformers import BatchEncoding, PreTrainedTokenizerBase

from esc_models.data.dialogue import Speaker, Utterance


class Turn(NamedTuple):
    """One or more messages in a row from one speaker, without special tokens."""

    speaker: Speaker
    generator_ids: list[int]
    encoder_ids: list[int]
    concepts: list[str]


def spell(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> BatchEncoding:
    """After a space, so that a word has the same tokens wherever it stands and can be copied."""
    return tokenizer(
        [f" {text}" for text in texts] or [""],
        add_special_tokens=False,
        split_special_tokens=True,
        return_offsets_mapping=True,
        verbose=False,
    )


def tokenize(
    utterances: Sequence[Utterance], generator: PreTrainedTokenizerBase, encoder: Tokenizer
) -> Sequence[Turn]:
    """A turn for each message, tokenized when it is first read: in a long chat, few ever are."""
    encoder.encode_special_tokens = True  # "[SEP]" in a message is text; pickling forgets this

    @cache
    def turn(utterance: Utterance) -> Turn:
        text = utterance.text
        ids = spell(generator, [text])["input_ids"][0] if text else []
        encoded = encoder.encode(text, add_special_tokens=False)
        return Turn(utterance.speaker, ids, encoded.ids, list(utterance.concepts))

    return _LazyTurns(utterances, turn)


class _LazyTurns(Sequence[Turn]):
    def __init__(self, utterances: Sequence[Utterance], turn: Callable[[Utterance], Turn]) -> None:
        self._utterances, self._turn = utterances, turn

    def __len__(self) -> int:
        return len(self._utterances)

    def __getitem__(self, place: Any) -> Any:
        chosen = self._utterances[place]
        return _LazyTurns(chosen, self._turn) if isinstance(place, slice) else self._turn(chosen)


def latest_turns(messages: Sequence[Turn], count: int, tokens: int) -> list[Turn]:
    """At most `count` turns, the last first, that fit in `tokens` with a separator each.

    If the last is too long by itself, its end is kept. With no message there is one empty turn.
    """
    turns: list[Turn] = []
    for turn in islice(_merged(messages), count):
        if len(turn.generator_ids) >= tokens:
            return turns or [turn._replace(generator_ids=turn.generator_ids[1 - tokens :])]
        tokens -= len(turn.generator_ids) + 1
        turns.append(turn)
    return turns or [Turn("seeker", [], [], [])]


def whole_messages(messages: Sequence[Turn], turns: Sequence[Turn]) -> int:
    """How many of the last `messages` are uncut in their `latest_turns`."""
    read = sum(len(turn.generator_ids) for turn in turns)
    totals = accumulate(len(message.generator_ids) for message in reversed(messages))
    return len(list(takewhile(lambda total: total <= read, totals)))


def _merged(messages: Sequence[Turn]) -> Iterator[Turn]:
    spoken = (message for message in reversed(messages) if message.generator_ids)
    for speaker, backwards in groupby(spoken, lambda message: message.speaker):
        run = list(backwards)[::-1]
        yield Turn(
            speaker,
            list(chain.from_iterable(message.generator_ids for message in run)),
            list(chain.from_iterable(message.encoder_ids for message in run)),
            list(dict.fromkeys(chain.from_iterable(message.concepts for message in run))),
        )
