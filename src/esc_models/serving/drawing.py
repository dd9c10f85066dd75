"""Sampling from a seed of the request's own, so that neither batch nor thread changes a reply."""

import copy
from typing import Any

import torch
from torch import Tensor
from transformers import LogitsProcessor, LogitsProcessorList

_ONE_GREEDY = {
    "num_return_sequences": 1,
    "num_beams": 1,
    "length_penalty": 1.0,
    "early_stopping": False,
}


class SeededDraw(LogitsProcessor):
    """With a seed for each request. It leaves one token possible, which any decoding then takes."""

    def __init__(self, seeds: list[int], temperature: float, top_k: int, top_p: float = 1) -> None:
        self._generators = [torch.Generator().manual_seed(seed) for seed in seeds]
        self._temperature, self._top_k, self._top_p = temperature, top_k, top_p

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        best, tokens = scores.topk(min(self._top_k, scores.size(1)))
        best = best / self._temperature
        if self._top_p < 1:
            chances = best.softmax(1)
            best = best.masked_fill(chances.cumsum(1) - chances > self._top_p, -torch.inf)
        uniform = torch.stack([torch.rand(best.size(1), generator=g) for g in self._generators])
        gumbel = -(-uniform.log()).log().repeat_interleave(len(scores) // len(uniform), 0)
        drawn = (best + gumbel.to(best)).argmax(1, keepdim=True)
        return torch.full_like(scores, -torch.inf).scatter(1, tokens.gather(1, drawn), 0.0)


def drawing(options: dict[str, Any], draw: SeededDraw) -> dict[str, Any]:
    """`generate`'s options, for one reply to each request by `draw`, in place of any earlier."""
    others = (p for p in options.get("logits_processor") or () if not isinstance(p, SeededDraw))
    options = options | {"logits_processor": LogitsProcessorList([*others, draw])}
    if (settings := copy.deepcopy(options.get("generation_config"))) is None:
        return options | _ONE_GREEDY
    settings.update(**_ONE_GREEDY)
    options = {name: value for name, value in options.items() if name not in _ONE_GREEDY}
    return options | {"generation_config": settings}
