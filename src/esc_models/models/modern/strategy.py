"""The two encoders that deal in strategies: one reads replies, the other the history."""

from torch import Tensor, nn
from transformers.models.bart.modeling_bart import BartEncoder

from esc_models.models.modern.configuration import ModernConfig


def max_pool(states: Tensor, mask: Tensor) -> Tensor:
    """[batch, length, hidden] -> [batch, hidden], over the positions where `mask` is set."""
    return states.masked_fill(mask[..., None] == 0, float("-inf")).amax(1)


def _centred(pooled: Tensor) -> Tensor:
    """Less its mean feature: a linear map, so a part of the classifier that follows.

    Maxima are all far above zero. With that offset left in, each of Adam's steps swings every
    logit, and at LoRA's learning rates the encoder learns to calm them by putting out zeros.
    """
    return pooled - pooled.mean(-1, keepdim=True)


class PatternExtractor(nn.Module):
    """Enc_r of equation 4, unless that is shared, and the classifier behind equation 5."""

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.encoder = None if config.shared_encoder else BartEncoder(config)
        self.head = nn.Linear(config.d_model, config.banks)

    def forward(self, patterns: Tensor) -> Tensor:
        """r [replies, hidden] -> logits [replies, strategies]."""
        return self.head(_centred(patterns))


class StrategyPredictor(nn.Module):
    """Equation 8, MLP(MaxPooling(Enc_s(I))). It holds Enc_s unless that is shared."""

    def __init__(self, config: ModernConfig) -> None:
        super().__init__()
        self.encoder = None if config.shared_encoder else BartEncoder(config)
        self.head = nn.Sequential(
            nn.Linear(config.d_model, config.d_model),
            nn.Tanh(),
            nn.Linear(config.d_model, config.banks),
        )

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        """Enc_s(I) [replies, length, hidden] -> logits [replies, strategies]."""
        return self.head(_centred(max_pool(states, mask)))
