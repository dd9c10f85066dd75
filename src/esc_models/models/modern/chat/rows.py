"""A batch's tensors, seen as the supporter's turns and the replies among them."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from esc_models.core.errors import InputError
from esc_models.models.modern.chat.prefixes import Prompt
from esc_models.models.modern.losses import IGNORED, Replies


@dataclass(frozen=True)
class Rows:
    """The arguments of `ModernForCausalLM.forward` that are about the prompts."""

    ids: Tensor
    mask: Tensor
    places: Tensor
    strategies: Tensor
    reply_turns: Tensor

    @classmethod
    def of(
        cls,
        input_ids: Tensor | None,
        attention_mask: Tensor | None = None,
        turn_places: Tensor | None = None,
        turn_strategies: Tensor | None = None,
        reply_turns: Tensor | None = None,
    ) -> Self:
        """Bare `input_ids` are taken for prompts with no earlier turns."""
        if input_ids is None:
            raise InputError("MODERN needs input_ids; pass all that the processor returns")
        mask = torch.ones_like(input_ids) if attention_mask is None else attention_mask
        if not mask[:, -1].all():
            raise InputError("prompts must be padded on the left, as the processor does")
        last = torch.full_like(input_ids[:, :1], input_ids.size(1) - 1)
        places = last if turn_places is None else turn_places
        return cls(
            input_ids,
            mask,
            places,
            torch.full_like(places, IGNORED) if turn_strategies is None else turn_strategies,
            (places >= 0).sum(1, keepdim=True) - 1 if reply_turns is None else reply_turns,
        )

    @property
    def turns(self) -> tuple[Tensor, Tensor]:
        """The row and the place of each, over all rows in turn."""
        return (self.places >= 0).nonzero()[:, 0], self.places[self.places >= 0]

    @property
    def turn_of_reply(self) -> Tensor:
        """[batch * replies], each one's number among `turns`. Padding has its row's first."""
        counts = (self.places >= 0).sum(1, keepdim=True)
        return (counts.cumsum(0) - counts + self.reply_turns.clamp(min=0)).flatten()

    def asked(self, taught: Tensor | None) -> Tensor:
        """[turns], each one's strategy, or -100 to predict it: a reply's own is only `taught`."""
        asked, real = self.strategies[self.places >= 0], self.reply_turns.flatten() >= 0
        asked[self.turn_of_reply[real]] = IGNORED if taught is None else taught.flatten()[real]
        return asked

    def prompts(self) -> list[Prompt]:
        """One for each of `reply_turns`, holding nothing of that reply or after it."""
        prompts = []
        for row, turns in enumerate(self.reply_turns.clamp(min=0).tolist()):
            start = int((self.mask[row] == 0).sum())
            for turn in turns:
                places = self.places[row, : turn + 1]
                strategies = self.strategies[row, : turn + 1].clone()
                strategies[-1] = IGNORED
                ids = self.ids[row, start : places[-1] + 1]
                prompts.append(Prompt(ids, places - start, strategies))
        return prompts

    def with_replies(self, replies: Replies) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The ids and the mask once each row's last reply is added, as the others are in it.

        Then, both shaped as the labels: the column that predicts each, and whose it is, or -1.
        """
        labels = replies.labels
        owners = torch.where(labels == IGNORED, -1, 0) if replies.ids is None else replies.ids
        numbers = torch.arange(labels.size(1), device=labels.device).expand_as(labels)
        begins = owners != owners.roll(1, 1).where(numbers > 0, -1)
        within = numbers - (numbers * begins).cummax(1).values
        turns = self.reply_turns.gather(1, owners.clamp(min=0))
        columns = (self.places.gather(1, turns) + within).where(owners >= 0, self.ids.size(1) - 1)
        is_new = (owners >= 0) & (columns >= self.ids.size(1) - 1)
        where = is_new.nonzero()[:, 0], within[is_new]
        ids = labels.new_zeros(len(labels), int(is_new.sum(1).max()))
        mask = torch.zeros_like(ids).index_put(where, ids.new_ones(()))
        ids = ids.index_put(where, labels[is_new])
        return torch.cat([self.ids, ids], 1), torch.cat([self.mask, mask], 1), columns, owners
