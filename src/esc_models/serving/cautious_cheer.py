"""Keeps a reply from opening with cheer, unless the seeker sounds glad.

A small model takes "failed my driving test" for an occasion to congratulate. That hurts more than
a sober answer to good news does.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor

from esc_models.core.tokenizer import text_ids
from esc_models.data.dialogue import Dialogue
from esc_models.serving.safety.bereavement import tells_of_a_death

_GLAD = {"admiration", "excitement", "gratitude", "joy", "love", "optimism", "pride", "relief"}
_CHEER = "congratulations great good wonderful awesome amazing fantastic exciting glad happy"
_DENIALS = [" not", " no", " never", "'t"]
_FIRST_TOKENS = 6


class CautiousCheer(LogitsProcessor):
    """For one call of `generate`, which answers `dialogues`. The processor must detect emotions."""

    def __init__(self, dialogues: Sequence[Dialogue], processor: Any) -> None:
        latest = [
            next((u.text for u in reversed(d.utterances) if u.speaker == "seeker"), d.situation)
            for d in dialogues
        ]
        felt = processor.knowledge.emotions(latest)
        # Grief speaks of love and thanks too.
        self._is_sober = torch.tensor(
            [e not in _GLAD or tells_of_a_death(d) for e, d in zip(felt, dialogues, strict=True)]
        )
        words = [form for w in _CHEER.split() for form in (f" {w}", w.title(), f" {w.title()}")]
        # The first of several tokens would begin other words too.
        self._banned, self._denials = (
            [ids[0] for ids in text_ids(processor.tokenizer, texts) if len(ids) == 1]
            for texts in (words, _DENIALS)
        )
        self._prompt_length: int | None = None

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        self._prompt_length = self._prompt_length or input_ids.size(1)
        if input_ids.size(1) - self._prompt_length > _FIRST_TOKENS:
            return scores
        is_sober = self._is_sober.repeat_interleave(len(scores) // len(self._is_sober))
        is_denied = torch.isin(input_ids[:, -1:], input_ids.new_tensor(self._denials))
        is_banned = torch.zeros_like(scores, dtype=torch.bool)
        is_banned[:, self._banned] = is_sober[:, None].to(scores.device) & ~is_denied
        return scores.masked_fill(is_banned, -torch.inf)
