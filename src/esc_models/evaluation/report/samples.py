"""A few dialogues' replies, each with the input that the model wrote it from."""

import random
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from datasets import Dataset

from esc_models.data.protocols import Example

DIALOGUES = 6
REPLIES_OF_A_DIALOGUE = 3

Line = list[tuple[str, str]]
"""Pieces of text, each after its kind: one of the processor's `token_kinds`, or "special"."""


@dataclass(frozen=True)
class Sample:
    """
    Args:
        row: What `predict` gave for the example.
        lines: The encoded input, decoded and broken after each separator.
        concepts: Lists of concepts under their titles, where the input's text does not show them.
    """

    example: Example
    row: Mapping[str, Any]
    tokens: int
    lines: list[Line]
    concepts: dict[str, list[str]]


def draw_samples(
    examples: Sequence[Example],
    encoded: Dataset,
    rows: Sequence[Mapping[str, Any]],
    processor: Any,
    seed: int,
) -> list[list[Sample]]:
    """By dialogue. The draw depends on no reply, so every model gets the same examples."""

    def sample(place: int) -> Sample:
        source, row = encoded[place], rows[place]
        lines = list(
            _lines(source["input_ids"], processor.token_kinds(source), processor.tokenizer)
        )
        return Sample(examples[place], row, len(source["input_ids"]), lines, row.get("shown", {}))

    by_dialogue = defaultdict(list)
    for place, example in enumerate(examples):
        by_dialogue[example.dialogue.id].append(place)
    generator = random.Random(seed)

    def some(items: list[Any], count: int) -> list[Any]:
        return sorted(generator.sample(items, min(count, len(items))))

    return [
        [sample(place) for place in some(places, REPLIES_OF_A_DIALOGUE)]
        for places in some(list(by_dialogue.values()), DIALOGUES)
    ]


def _lines(ids: Sequence[int], kinds: Sequence[str], tokenizer: Any) -> Iterator[Line]:
    special = set(tokenizer.all_special_ids)
    line: list[tuple[str, int]] = []
    for number, (token, kind) in enumerate(zip(ids, kinds, strict=True), 1):
        line.append(("special" if token in special else kind, token))
        if token in (tokenizer.eos_token_id, tokenizer.sep_token_id) or number == len(ids):
            yield [
                (kind, _decode([token for _, token in run], tokenizer))
                for kind, run in groupby(line, itemgetter(0))
            ]
            line = []


def _decode(ids: Sequence[int], tokenizer: Any) -> str:
    return tokenizer.decode(ids, clean_up_tokenization_spaces=False)
