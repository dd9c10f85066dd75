"""MODERN's settings."""

from dataclasses import field
from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import BartConfig

from esc_models.data.strategies import STRATEGIES
from esc_models.pretrained.config import VersionedConfig
from esc_models.pretrained.format import FORMAT_VERSION, SHIM


@strict
class ModernConfig(VersionedConfig, BartConfig):
    """BART's settings, and these. The last five give the paper's ablations.

    Args:
        strategies: The strategies' names, in the order of their numbers (G in the paper).
        memory_slots: Patterns kept for each strategy (N_m).
        strategy_loss_weight: λ1 of equation 13; 0 is "w/o-Ls".
        pattern_loss_weight: λ2 of equation 13; 0 is "w/o-Lr".
        use_memory: False is "w/o-Mem": no pattern extractor, bank or fusion.
        use_emotions: False is "w/o-Emo": emotion words in the source are not read.
        use_concepts: False is "w/o-KG": concepts in the source are not read.
    """

    model_type = "esc_modern"
    # What is left for the Trainer to gather is a few numbers a reply, which ReplyMetrics reads.
    keys_to_ignore_at_inference = [  # noqa: RUF012
        "logits",
        "cache",
        "encoder_last_hidden_state",
        "generation_loss",
        "strategy_loss",
        "pattern_loss",
        "strategy_logits",
    ]

    format_version: int = FORMAT_VERSION
    strategies: list[str] | tuple[str, ...] = field(default_factory=lambda: list(STRATEGIES))
    memory_slots: int = 64
    strategy_loss_weight: float | int = 0.3
    pattern_loss_weight: float | int = 0.1
    use_memory: bool = True
    use_emotions: bool = True
    use_concepts: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.strategies = list(self.strategies)
        self.auto_map = {
            "AutoConfig": f"{SHIM}.ModernConfig",
            "AutoModel": f"{SHIM}.ModernForConditionalGeneration",
            "AutoModelForSeq2SeqLM": f"{SHIM}.ModernForConditionalGeneration",
        }

    def validate_modern(self) -> None:
        if not self.strategies or len(set(self.strategies)) != len(self.strategies):
            raise ValueError("strategies must be one or more different names")
        if self.memory_slots < 1:
            raise ValueError("memory_slots must be at least 1")
        if min(self.strategy_loss_weight, self.pattern_loss_weight) < 0:
            raise ValueError("the loss weights must not be negative")
