"""The concepts that a caller forces in place of the predicted ones."""

from collections.abc import Sequence
from dataclasses import dataclass
from difflib import get_close_matches

import torch
from torch import Tensor
from transformers import LogitsProcessor

from esc_models.core.errors import InputError
from esc_models.data.requests import concepts_for_each

Forced = Sequence[str] | Sequence[Sequence[str] | None] | None

MAX_FORCED_CONCEPTS = 16
MAX_CONCEPT_CHARACTERS = 100

# At 4, nine in ten forced words appear, but the grammar breaks.
_REWARD = 2.5


@dataclass(frozen=True)
class RewardForced(LogitsProcessor):
    """Favours each of `tokens` [rows, n] until it is written: the likeliest reply may lack it.

    A row's many tokens each get less, lest the reply become a list of them. -1 is none.
    """

    tokens: Tensor

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        tokens = self.tokens.repeat_interleave(len(scores) // len(self.tokens), 0)
        is_due = (tokens >= 0) & (tokens[..., None] != input_ids[:, None]).all(2)
        rewards = is_due * _REWARD / (tokens >= 0).sum(1, keepdim=True).clamp(min=1).sqrt()
        each = torch.zeros_like(scores)
        return scores + each.scatter_reduce(1, tokens.clamp(min=0), rewards.to(each), "amax")


def parse_concepts(concepts: object) -> list[str] | None:
    """One conversation's concepts as a list; None leaves them to the model."""
    if concepts is None:
        return None
    if isinstance(concepts, str):
        concepts = [concepts]
    if not isinstance(concepts, list | tuple) or not all(
        isinstance(word, str) and word.strip() and len(word) <= MAX_CONCEPT_CHARACTERS
        for word in concepts
    ):
        raise InputError(f"concepts: expected a list of words, found {concepts!r:.60}")
    if len(concepts) > MAX_FORCED_CONCEPTS:
        raise InputError(f"concepts: {len(concepts)} of them; the limit is {MAX_FORCED_CONCEPTS}")
    return [" ".join(word.encode(errors="replace").decode().split()) for word in concepts]


def vertex_numbers(concepts: Forced, names: list[str], rows: int) -> list[list[int] | None]:
    """For each row, the numbers of its concepts among the graph's `names`."""

    def number(word: str) -> int:
        if word.lower() in names:
            return names.index(word.lower())
        close = ", ".join(get_close_matches(word.lower(), names)) or "none"
        raise InputError(
            f"{word!r} is no concept of the graph (close ones: {close}); to force any word, "
            "give it to the processor or the pipeline as concepts=[...]"
        )

    parsed = map(parse_concepts, concepts_for_each(concepts, rows))
    return [None if words is None else list(map(number, words)) for words in parsed]
