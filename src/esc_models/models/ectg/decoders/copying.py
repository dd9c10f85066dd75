"""The copy mechanism: P = (1 - p) softmax(Wh) + p a_t M_src."""

from torch import Tensor, nn

from esc_models.models.ectg.decoders.layers import masked_softmax

_TINY = 1e-30


class CopyAttention(nn.Module):
    """An attention head of its own over the source, and the gate p."""

    def __init__(self, width: int, size: int) -> None:
        super().__init__()
        self.query = nn.Linear(width, size)
        self.key = nn.Linear(width, size)
        self.gate = nn.Linear(width, 1)
        # Copying starts out rare, so that its first, blind guesses do not upset a trained decoder.
        nn.init.zeros_(self.gate.weight)
        nn.init.constant_(self.gate.bias, -2.5)

    def forward(self, states: Tensor, keys: Tensor, copyable: Tensor) -> tuple[Tensor, Tensor]:
        """1 - p [batch, length], and p a_t [batch, length, source]; both float32.

        `keys` are `self.key` of the source's states. With nothing `copyable`, p is 0.
        """
        scores = self.query(states) @ keys.mT * keys.size(-1) ** -0.5
        gate = self.gate(states).float().sigmoid() * copyable.any(1)[:, None, None]
        return 1 - gate[..., 0], gate * masked_softmax(scores, copyable[:, None])


def log_mixture(logits: Tensor, generated: Tensor, copied: Tensor, source: Tensor) -> Tensor:
    """log P, [batch, length, vocabulary]. `source` is [batch, source] of token ids."""
    mixture = logits.float().softmax(-1) * generated[..., None]
    mixture.scatter_add_(2, source.clamp(min=0)[:, None].expand_as(copied), copied)
    return mixture.clamp_(min=_TINY).log_()


def label_losses(
    written: Tensor, generated: Tensor, copied: Tensor, source: Tensor, labels: Tensor
) -> Tensor:
    """-log P(label) for each of [tokens], from its share `written` of softmax(Wh)."""
    pointed = (copied * (source == labels[:, None])).sum(1)
    return -(generated * written + pointed).clamp(min=_TINY).log()
