"""The loss terms: equations 5, 9 and 12."""

from torch import Tensor
from torch.nn.functional import cross_entropy

IGNORED = -100


def reply_losses(logits: Tensor, labels: Tensor, bos_token_id: int) -> tuple[Tensor, Tensor]:
    """Each reply's summed negative log-likelihood, and its number of tokens; both [batch].

    The end token counts. The start token does not: it is forced in generation.
    """
    targets = labels.masked_fill(labels == bos_token_id, IGNORED)
    losses = cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")
    return losses.view_as(targets).sum(1), (targets != IGNORED).sum(1)


def generation_loss(losses: Tensor, lengths: Tensor) -> Tensor:
    """Equation 12, the mean over a reply's tokens, averaged over the batch."""
    return (losses / lengths.clamp(min=1)).mean()


def classification_loss(logits: Tensor, strategy_labels: Tensor) -> Tensor:
    """Equations 5 and 9, -log p(g), averaged over the batch. An unlabelled row adds nothing."""
    return cross_entropy(logits.float(), strategy_labels, reduction="none").mean()
