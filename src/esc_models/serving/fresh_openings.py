"""Keeps a reply from opening with the two words that one of the latest replies did."""

import re
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor

from esc_models.core.tokenizer import text_ids
from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import cut_examples

_OPENING = re.compile(r"(\S+) ([\w']+)")
# A first word has no more than these, with the start token.
_FIRST_TOKENS = 6


class FreshOpenings(LogitsProcessor):
    """For one call of `generate`, which answers `dialogues`. `count` replies of each are heeded."""

    def __init__(self, dialogues: Sequence[Dialogue], count: int, processor: Any) -> None:
        self._decode = processor.decode_replies
        self._prompt_length: int | None = None
        self._banned: list[list[tuple[str, int]]] = [
            [
                (found[1], text_ids(processor.tokenizer, [f" {found[2]}"])[0][0])
                for earlier in cut_examples(dialogue, "merged")[-count:]
                if (found := _OPENING.match(earlier.reply))
            ]
            for dialogue in dialogues
        ]

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        if self._prompt_length is None:
            self._prompt_length = input_ids.size(1)
        written, each = input_ids[:, self._prompt_length :], len(scores) // len(self._banned)
        if written.size(1) > _FIRST_TOKENS or not any(self._banned):
            return scores
        scores = scores.clone()
        for row, text in enumerate(self._decode(written)):
            banned = [token for first, token in self._banned[row // each] if first == text]
            scores[row, banned] = -torch.inf
        return scores
