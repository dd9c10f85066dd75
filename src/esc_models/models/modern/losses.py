"""The loss terms, equations 5, 9 and 12, and the losses behind each kind of perplexity."""

from typing import Any, NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers.models.bart.modeling_bart import shift_tokens_right

from esc_models.models.modern import turn_causal

IGNORED = -100


class Replies(NamedTuple):
    """A batch's gold replies: one a row, or with `ids` several end to end.

    `strategies` is [replies], over all rows in turn, and -100 for none or for padding.
    """

    labels: Tensor
    ids: Tensor | None
    strategies: Tensor

    @classmethod
    def of(cls, labels: Tensor, ids: Tensor | None, strategies: Tensor | None, count: int) -> Self:
        unknown = labels.new_full((count,), IGNORED)
        return cls(labels, ids, unknown if strategies is None else strategies.flatten())

    def decoder_inputs(self, config: Any) -> Tensor:
        if self.ids is None:
            return shift_tokens_right(
                self.labels, config.pad_token_id, config.decoder_start_token_id
            )
        return turn_causal.decoder_inputs(self.labels, self.ids, config)

    def losses(self, logits: Tensor, bos_token_id: int = IGNORED) -> tuple[Tensor, Tensor]:
        return reply_losses(logits, self.labels, bos_token_id, self.ids, len(self.strategies))

    def strategy_loss(self, logits: Tensor) -> Tensor:
        real = None if self.ids is None else (self.ids.amax(1) + 1).sum()
        return classification_loss(logits, self.strategies, real)

    def by_row(self, **values: Tensor) -> dict[str, Tensor]:
        shape = (-1,) if self.ids is None else (len(self.labels), -1)
        return {name: value.view(shape) for name, value in values.items()}


def reply_losses(
    logits: Tensor,
    labels: Tensor,
    bos_token_id: int,
    reply_ids: Tensor | None = None,
    replies: int = 0,
) -> tuple[Tensor, Tensor]:
    """Each reply's summed negative log-likelihood, and its number of tokens; both [replies].

    The end token counts. The start token does not: it is forced in generation. A row is one reply,
    unless `reply_ids` says whose each token is; `replies` then counts the places of all rows.
    """
    targets = labels.masked_fill(labels == bos_token_id, IGNORED)
    losses = cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")
    counted = (targets != IGNORED)[:, None]
    if reply_ids is not None:
        numbers = torch.arange(replies // len(labels), device=labels.device)
        counted = counted & (reply_ids[:, None] == numbers[:, None])
    return (losses.view_as(targets)[:, None] * counted).sum(2).flatten(), counted.sum(2).flatten()


def generation_loss(losses: Tensor, lengths: Tensor) -> Tensor:
    """Equation 12, the mean over a reply's tokens, averaged over the batch."""
    return (losses / lengths.clamp(min=1)).mean()


def classification_loss(
    logits: Tensor, strategy_labels: Tensor, replies: Tensor | None = None
) -> Tensor:
    """Equations 5 and 9, -log p(g), averaged over the rows, or over `replies` if some are padding.

    An unlabelled reply adds nothing.
    """
    total = cross_entropy(logits.float(), strategy_labels, reduction="sum")
    return total / (len(logits) if replies is None else replies)


def losses_by_kind(
    by_strategy: Tensor, strategy_logits: Tensor, predicted: Tensor, gold: Tensor
) -> dict[str, Tensor]:
    """From the replies' losses under every bank, [replies, strategies], each perplexity's."""
    marginal = -(strategy_logits.float().log_softmax(1) - by_strategy).logsumexp(1)
    gold = gold_or_predicted(gold, predicted)
    return {
        "perplexity": by_strategy.gather(1, predicted[:, None])[:, 0],
        "perplexity_gold_strategy": by_strategy.gather(1, gold[:, None])[:, 0],
        "perplexity_marginal": marginal,
    }


def gold_or_predicted(gold: Tensor | None, predicted: Tensor) -> Tensor:
    """[replies], each one's labelled strategy if it has one."""
    if gold is None:
        return predicted
    return torch.where(gold.flatten() == IGNORED, predicted, gold.flatten())
