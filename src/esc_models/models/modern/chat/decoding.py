"""Writing and scoring replies after prompts that have been read."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.nn.utils.rnn import pad_sequence
from transformers import GenerationConfig

from esc_models.models.modern.chat.prefixes import Prefix, Shelf, cut_cache, joined_cache
from esc_models.models.modern.chat.soft_tokens import Edit, editing, with_soft_tokens


@dataclass
class _ReplyStreamer:
    """Gives a streamer an empty prompt: the real one holds the system prompt and our notes."""

    streamer: Any
    has_begun: bool = False

    def put(self, ids: Tensor) -> None:
        self.streamer.put(ids if self.has_begun else ids[:, :0])
        self.has_begun = True

    def end(self) -> None:
        self.streamer.end()


def write(
    backbone: Any,
    prefixes: Sequence[Prefix],
    width: int,
    settings: GenerationConfig,
    shelf: Shelf | None,
    **options: Any,
) -> Any:
    """The backbone's own `generate`, on the prompts padded on the left to `width`."""
    prompts = [prefix.prompt.ids for prefix in prefixes]
    ids = prompts[0].new_full((len(prompts), width), settings.pad_token_id)
    mask = torch.zeros_like(ids)
    for row, prompt in enumerate(prompts):
        ids[row, -len(prompt) :], mask[row, -len(prompt) :] = prompt, 1
    copies = max(settings.num_beams or 1, settings.num_return_sequences or 1)
    cache = joined_cache(prefixes, width, spared=1) if prefixes[0].layers else None
    if cache is not None:
        options["cache"] = cache
        if copies > 1:
            cache.batch_repeat_interleave(copies)
    if options.get("streamer") is not None:
        options["streamer"] = _ReplyStreamer(options["streamer"])
    each = [prefix for prefix in prefixes for _ in range(copies)]
    places = [p.prompt.places + width - len(p.prompt.ids) for p in each]
    start = 0 if cache is None else width - 1
    with editing(_adding([prefix.recalled.soft for prefix in each], places, start)):
        out = backbone.generate(ids, attention_mask=mask, generation_config=settings, **options)
    if shelf and cache is not None and copies == 1:
        for row, reply in enumerate(getattr(out, "sequences", out)[:, width:]):
            shelf.put(prefixes[row].followed_by(reply, cache, row, width))
    return out


def reply_losses(backbone: Any, prefix: Prefix, reply: Tensor, soft: Tensor) -> Tensor:
    """[choices], a reply's summed loss after each of `soft` [choices, count, hidden]."""
    prompt, choices = prefix.prompt, len(soft)
    start = max(len(prompt.ids) - soft.size(1), 0) if prefix.layers else 0
    cache = cut_cache(prefix.layers, start) if start else None
    if cache is not None:
        cache.batch_repeat_interleave(choices)
    ids = torch.cat([prompt.ids[start:], reply[:-1]]).expand(choices, -1)
    each = [torch.cat([prefix.recalled.soft[:-1], own[None]]) for own in soft]
    with editing(_adding(each, [prompt.places] * choices, start)):
        out = backbone(ids, cache=cache, use_cache=cache is not None, logits_to_keep=len(reply))
    logits = out.logits[:, -len(reply) :].float().transpose(1, 2)
    return cross_entropy(logits, reply.expand(choices, -1), reduction="none").sum(1)


def _adding(soft: Sequence[Tensor], places: Sequence[Tensor], start: int) -> Edit:
    """Adds each row's soft tokens as their columns come by, counting on from `start`."""
    padded = pad_sequence(list(places), batch_first=True, padding_value=-1)
    rows, all_soft, all_places = (
        (padded >= 0).nonzero()[:, 0],
        torch.cat([*soft]),
        padded[padded >= 0],
    )
    last = int(all_places.max())

    def edit(states: Tensor) -> Tensor:
        nonlocal start
        first, start = start, start + states.size(1)
        if first > last:
            return states
        return with_soft_tokens(states, all_soft, rows, all_places - first)

    return edit
