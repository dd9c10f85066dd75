"""What MODERN returns."""

from dataclasses import dataclass

from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput


@dataclass
class ModernEncoderOutput(BaseModelOutput):
    """All that the decoder reads. `last_hidden_state` is E = [m; H] of equation 11.

    Args:
        attention_mask: [batch, 1 + length], grown to match E.
        strategy_logits: [batch, strategies], the predictor's, whatever was forced.
        strategy_ids: [batch], the strategy whose bank was read.
    """

    attention_mask: Tensor | None = None
    strategy_logits: Tensor | None = None
    strategy_ids: Tensor | None = None


@dataclass
class ModernOutput(Seq2SeqLMOutput):
    """BART's output, in which `loss` is equation 13, and these.

    Args:
        generation_loss: L_g, equation 12.
        strategy_loss: L_s, equation 9.
        pattern_loss: L_r, equation 5; None without memory.
        strategy_logits: [batch, strategies].
        reply_losses: [batch], each reply's summed negative log-likelihood.
        reply_lengths: [batch], the number of tokens in that sum.
        strategy_ids: [batch], the strategy whose bank was read.
        strategy_labels: [batch], as given, so that metrics have them whatever `label_names` is.
    """

    generation_loss: Tensor | None = None
    strategy_loss: Tensor | None = None
    pattern_loss: Tensor | None = None
    strategy_logits: Tensor | None = None
    reply_losses: Tensor | None = None
    reply_lengths: Tensor | None = None
    strategy_ids: Tensor | None = None
    strategy_labels: Tensor | None = None
