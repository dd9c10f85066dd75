"""The strategy-specific memory bank, and its fusion with the context."""

import torch
from torch import Tensor, nn

from esc_models.models.modern.configuration import ModernConfig
from esc_models.models.modern.strategy import max_pool


class MemoryBank(nn.Module):
    """Equations 6 and 7: the newest patterns of each strategy, first in, first out.

    `patterns` is [strategies, slots, hidden]. Strategy g's are its last `filled[g]` slots, oldest
    first.
    """

    patterns: Tensor
    filled: Tensor

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        shape = (config.banks, config.memory_slots, config.d_model)
        self.patterns = nn.Buffer(torch.zeros(shape, dtype=torch.float32))
        self.filled = nn.Buffer(torch.zeros(config.banks, dtype=torch.long))

    def forward(self, strategy_ids: Tensor) -> tuple[Tensor, Tensor]:
        """[batch] -> M^g [batch, slots, hidden], and which of its slots are in use."""
        return self.patterns[strategy_ids], self._in_use()[strategy_ids]

    @torch.no_grad()
    def write(self, patterns: Tensor, strategy_ids: Tensor) -> None:
        """Append [rows, hidden] in order, each to its strategy. A negative id is passed over."""
        strategies, slots, _ = self.patterns.shape
        banks = torch.arange(strategies, device=self.filled.device)[:, None]
        queue = torch.cat([self.patterns, patterns.to(self.patterns).expand(strategies, -1, -1)], 1)
        in_queue = torch.cat([self._in_use(), strategy_ids.to(banks.device) == banks], 1)
        in_use, order = in_queue.long().sort(dim=1, stable=True)
        in_use, order = in_use[:, -slots:], order[:, -slots:]
        self.patterns.copy_(torch.where(in_use[..., None] > 0, queue[banks, order], 0))
        self.filled.copy_(in_use.sum(1))

    def _in_use(self) -> Tensor:
        slots = self.patterns.size(1)
        return torch.arange(slots, device=self.filled.device) >= slots - self.filled[:, None]


class MemoryFusion(nn.Module):
    """Equation 10: m = MaxPooling(CrossAtt(H, M^g)), with H as the queries."""

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(
            config.d_model, config.encoder_attention_heads, batch_first=True
        )

    def forward(self, context: Tensor, mask: Tensor, patterns: Tensor, in_use: Tensor) -> Tensor:
        """H [batch, length, hidden] and M^g [batch, slots, hidden] -> m [batch, hidden]."""
        # An empty bank lends its last slot, all zeros: attention over nothing is undefined, and
        # skipping the fusion would leave DDP waiting for its gradients.
        unused = ~in_use
        unused[:, -1] = False
        patterns = patterns.to(context.dtype)
        attended, _ = self.attention(
            context, patterns, patterns, key_padding_mask=unused, need_weights=False
        )
        return max_pool(attended, mask)
