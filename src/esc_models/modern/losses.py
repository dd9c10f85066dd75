"""The loss terms: equations 5, 9 and 12."""

from torch import Tensor
from torch.nn.functional import cross_entropy

IGNORED = -100


def reply_losses(
    logits: Tensor, labels: Tensor, bos_token_id: int, owners: Tensor | None = None
) -> tuple[Tensor, Tensor]:
    """Each reply's summed negative log-likelihood, and its number of tokens; both [replies].

    The end token counts. The start token does not: it is forced in generation. A row is one reply,
    unless `owners` [batch, replies, length] marks the tokens of each of its replies.
    """
    targets = labels.masked_fill(labels == bos_token_id, IGNORED)
    losses = cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")
    counted = (targets != IGNORED)[:, None]
    counted = counted if owners is None else counted & owners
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
