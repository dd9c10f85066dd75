"""The two encoders that deal in strategies: one reads replies, the other the history."""

from torch import Tensor, nn
from transformers.models.bart.modeling_bart import BartEncoder

from esc_models.modern.configuration import ModernConfig


def max_pool(states: Tensor, mask: Tensor) -> Tensor:
    """[batch, length, hidden] -> [batch, hidden], over the positions where `mask` is set."""
    return states.masked_fill(mask[..., None] == 0, float("-inf")).amax(1)


class PatternExtractor(nn.Module):
    """Equation 4, r = MaxPooling(Enc_r(R)), and the classifier behind equation 5."""

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.encoder = BartEncoder(config)
        self.head = nn.Linear(config.d_model, len(config.strategies))

    def forward(self, reply_ids: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """[batch, length] -> r [batch, hidden], and logits [batch, strategies]."""
        patterns = max_pool(self.encoder(reply_ids, mask).last_hidden_state, mask)
        return patterns, self.head(patterns)


class StrategyPredictor(nn.Module):
    """Equation 8: MLP(MaxPooling(Enc_s(I)))."""

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.encoder = BartEncoder(config)
        self.head = nn.Sequential(
            nn.Linear(config.d_model, config.d_model),
            nn.Tanh(),
            nn.Linear(config.d_model, len(config.strategies)),
        )

    def forward(self, history_ids: Tensor, mask: Tensor) -> Tensor:
        """[batch, length] -> logits [batch, strategies]."""
        return self.head(max_pool(self.encoder(history_ids, mask).last_hidden_state, mask))
