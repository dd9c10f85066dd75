"""The paper's own idea, for any backbone: predict a strategy, and recall how it is worded."""

from collections.abc import Callable
from itertools import pairwise

import torch
from torch import Tensor, nn

from esc_models.core.errors import InputError

_EVENING_STEPS = 4

NewEncoder = Callable[[], nn.Module | None]


def max_pool(states: Tensor, mask: Tensor) -> Tensor:
    """[batch, length, hidden] -> [batch, hidden], over the positions where `mask` is set."""
    return states.masked_fill(mask[..., None] == 0, float("-inf")).amax(1)


class StrategyMemory(nn.Module):
    """The strategy predictor, the pattern extractor, the bank and its fusion with a context.

    The bank is `patterns` [strategies, slots, width]. Strategy g's are its last `filled[g]` slots,
    oldest first.

    Args:
        slots: Patterns kept for each strategy. With 0 there is only the predictor.
        heads: Of the fusion's attention.
        pattern_width: If patterns are narrower than the context's states.
        new_encoder: Makes Enc_s and Enc_r, unless the model's own serves. The model runs them.
    """

    patterns: Tensor
    filled: Tensor

    def __init__(
        self,
        strategies: int,
        slots: int,
        width: int,
        heads: int,
        new_encoder: NewEncoder = lambda: None,
        pattern_width: int | None = None,
    ) -> None:
        super().__init__()
        own = pattern_width or width
        self.predictor = _Classifier(new_encoder(), width, width, strategies)
        if slots:
            self.extractor = _Classifier(new_encoder(), own, strategies)
            self.patterns = nn.Buffer(torch.zeros(strategies, slots, own, dtype=torch.float32))
            self.filled = nn.Buffer(torch.zeros(strategies, dtype=torch.long))
            self.fusion = nn.MultiheadAttention(width, heads, kdim=own, vdim=own, batch_first=True)
        self._pending: list[tuple[Tensor, Tensor]] | None = None

    def predict(self, history: Tensor, mask: Tensor) -> Tensor:
        """Equation 8: Enc_s(I) [replies, length, width] -> logits [replies, strategies]."""
        return self.predictor(max_pool(history, mask))

    def classify(self, patterns: Tensor) -> Tensor:
        """Behind equation 5: r [replies, width] -> logits [replies, strategies]."""
        return self.extractor(patterns)

    def read(self, strategy_ids: Tensor) -> tuple[Tensor, Tensor]:
        """[replies] -> M^g [replies, slots, width], and which of its slots are in use."""
        return self.patterns[strategy_ids], self._in_use()[strategy_ids]

    def forward(self, context: Tensor, mask: Tensor, strategy_ids: Tensor) -> Tensor:
        """Equation 10, m = MaxPooling(CrossAtt(H, M^g)): [replies, length, width] -> one each."""
        patterns, in_use = self.read(strategy_ids)
        # An empty bank lends its last slot, all zeros: attention over nothing is undefined, and
        # skipping the fusion would leave DDP waiting for its gradients.
        unused = ~in_use
        unused[:, -1] = False
        patterns = patterns.to(context.dtype)
        attended, _ = self.fusion(
            context, patterns, patterns, key_padding_mask=unused, need_weights=False
        )
        return max_pool(attended, mask)

    def contrasts(self) -> Tensor:
        """[strategies, width]: what sets each bank's mean apart. An empty one's is 0.

        Questions differ from the rest far more than facts do from suggestions. Newton and Schulz's
        steps towards orthogonal rows enlarge such slight differences, by half at each.
        """
        is_filled = (self.filled > 0)[:, None]
        means = self.patterns.sum(1) / self.filled.clamp(min=1)[:, None]
        apart = (means - means.sum(0) / is_filled.sum().clamp(min=1)) * is_filled
        apart = apart / apart.norm().clamp(min=1e-6)
        for _ in range(_EVENING_STEPS):
            apart = 1.5 * apart - 0.5 * apart @ apart.T @ apart
        return apart * apart.size(1) ** 0.5

    @torch.no_grad()
    def write(self, patterns: Tensor, strategy_ids: Tensor) -> None:
        """Equations 6 and 7: append each of [rows, width] to its strategy, unless negative."""
        strategies, slots, _ = self.patterns.shape
        banks = torch.arange(strategies, device=self.filled.device)[:, None]
        queue = torch.cat([self.patterns, patterns.to(self.patterns).expand(strategies, -1, -1)], 1)
        in_queue = torch.cat([self._in_use(), strategy_ids.to(banks.device) == banks], 1)
        in_use, order = in_queue.long().sort(dim=1, stable=True)
        in_use, order = in_use[:, -slots:], order[:, -slots:]
        self.patterns.copy_(torch.where(in_use[..., None] > 0, queue[banks, order], 0))
        self.filled.copy_(in_use.sum(1))

    def hold(self, patterns: Tensor, strategy_ids: Tensor) -> None:
        """Keep a training step's patterns for after it: written now, a reply could read its own."""
        if not (self.training and torch.is_grad_enabled()):
            return
        if self._pending is None:
            raise InputError(
                "MODERN's memory would stay empty: give the Trainer callbacks=[MemoryCallback()], "
                "or in your own loop call MemoryCallback().attach(model)"
            )
        self._pending.append((patterns.detach(), strategy_ids))

    def release(self, keep_holding: bool = True) -> list[tuple[Tensor, Tensor]]:
        """All that was held since the last call. Until the first, it refuses to hold any."""
        held, self._pending = self._pending, [] if keep_holding else None
        return held or []

    def _in_use(self) -> Tensor:
        slots = self.patterns.size(1)
        return torch.arange(slots, device=self.filled.device) >= slots - self.filled[:, None]


class _Classifier(nn.Module):
    """A linear layer, or with a `hidden` width an MLP, on an encoder's pooled states."""

    def __init__(self, encoder: nn.Module | None, *widths: int) -> None:
        super().__init__()
        self.encoder = encoder
        first, *more = (nn.Linear(*pair) for pair in pairwise(widths))
        self.head = nn.Sequential(first, nn.Tanh(), *more) if more else first

    def forward(self, pooled: Tensor) -> Tensor:
        # Maxima are all far above zero. With that offset left in, each of Adam's steps swings every
        # logit, and at LoRA's learning rates the encoder learns to calm them by putting out zeros.
        return self.head(pooled - pooled.mean(-1, keepdim=True))
