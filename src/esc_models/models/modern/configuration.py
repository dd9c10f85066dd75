"""MODERN's settings."""

from collections.abc import Mapping
from dataclasses import field
from typing import Any, ClassVar

from huggingface_hub.dataclasses import strict
from transformers import BartConfig

from esc_models.core.config import VersionedConfig, auto_map
from esc_models.data.strategies import STRATEGIES, find_strategy


@strict
class MemoryConfig(VersionedConfig):
    """Those of the strategy memory, on any backbone.

    Args:
        strategies: The strategies' names, in the order of their numbers (G in the paper). A corpus
            without labels gives none.
        memory_slots: Patterns kept for each strategy (N_m).
        strategy_loss_weight: λ1 of equation 13; 0 is "w/o-Ls".
        pattern_loss_weight: λ2 of equation 13; 0 is "w/o-Lr".
        use_memory: False is "w/o-Mem": no pattern extractor, bank or fusion.
        strategy_offsets: One for each strategy, added to its logit when the strategy is chosen.
            The predictor's probabilities stay as they are.
    """

    adjustable: ClassVar[tuple[str, ...]] = (
        *("strategies", "strategy_offsets"),
        *("strategy_loss_weight", "pattern_loss_weight"),
    )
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

    strategies: list[str] | tuple[str, ...] = field(default_factory=lambda: list(STRATEGIES))
    memory_slots: int = 64
    strategy_loss_weight: float | int = 0.3
    pattern_loss_weight: float | int = 0.1
    use_memory: bool = True
    strategy_offsets: list[float | int] | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.strategies = list(self.strategies)

    @property
    def banks(self) -> int:
        """One for each strategy. Without any, replies read a nameless one that stays empty."""
        return max(len(self.strategies), 1)

    def _adjusted(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        if not (self.strategy_offsets and "strategies" in settings):
            return {}
        places = (find_strategy(name, self.strategies) for name in settings["strategies"])
        offsets = [0.0 if place is None else self.strategy_offsets[place] for place in places]
        return {"strategy_offsets": offsets or None}

    def validate_memory(self) -> None:
        if len(set(self.strategies)) != len(self.strategies):
            raise ValueError("strategies must be different names")
        if self.strategy_offsets is not None and len(self.strategy_offsets) != len(self.strategies):
            raise ValueError("strategy_offsets must have a number for each strategy")
        if self.memory_slots < 1:
            raise ValueError("memory_slots must be at least 1")
        if min(self.strategy_loss_weight, self.pattern_loss_weight) < 0:
            raise ValueError("the loss weights must not be negative")


@strict
class ModernConfig(MemoryConfig, BartConfig):
    """BART's settings, the memory's, and these. The defaults are the paper's form.

    Args:
        use_emotions: False is "w/o-Emo": emotion words in the source are not read.
        use_concepts: False is "w/o-KG": concepts in the source are not read.
        turn_causal: Encode the source as blocks that attend only backwards, so that one pass
            serves all replies of a dialogue.
        shared_encoder: The strategy predictor and the pattern extractor use the context encoder.
        recency_bias: Turn-causal only: how strongly the decoder prefers recent exchanges.
        bank_steering: In the turn-causal form, what sets the strategy's bank apart from the others
            is added to the decoder's first and last states. m alone is one key among hundreds,
            which the decoder learns to ignore.
        strategy_embedding: Turn-causal only: a learned vector for each strategy joins the decoder's
            inputs, whatever the bank holds. Stored checkpoints may have one.
        steering_strength: For a forced strategy, what is added lies this many times as far from the
            mean of all. A predicted one's, or one chosen from several, stays as it was learned.
        concept_dropout: The share of training rows that go without their concepts.
        strategy_dropout: The share that go without the strategies of earlier turns.
        lora_skipped_layers: The lowest layers of each encoder, which LoRA leaves as they are.
    """

    model_type = "esc_modern"
    adjustable = (
        *VersionedConfig.adjustable,
        *MemoryConfig.adjustable,
        *("steering_strength", "concept_dropout", "strategy_dropout", "lora_skipped_layers"),
    )

    use_emotions: bool = True
    use_concepts: bool = True
    turn_causal: bool = False
    shared_encoder: bool = False
    recency_bias: float | int = 0.0
    bank_steering: bool = False
    strategy_embedding: bool = False
    steering_strength: float | int = 1.0
    concept_dropout: float | int = 0.0
    strategy_dropout: float | int = 0.0
    lora_skipped_layers: int = 0

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.auto_map = auto_map("ModernConfig", "ModernForConditionalGeneration")

    @property
    def steers_by_bank(self) -> bool:
        return self.bank_steering and self.turn_causal and self.use_memory

    @property
    def pattern_width(self) -> int:
        """Patterns of a shared encoder are projected, to keep what tells strategies apart."""
        is_projected = self.steers_by_bank and self.shared_encoder
        return self.d_model // 3 if is_projected else self.d_model

    def validate_modern(self) -> None:
        if not (0 <= self.concept_dropout <= 1 and 0 <= self.strategy_dropout <= 1):
            raise ValueError("concept_dropout and strategy_dropout must be from 0 to 1")
        if self.lora_skipped_layers < 0:
            raise ValueError("lora_skipped_layers must not be negative")
        if not 0 <= self.recency_bias <= 100:
            raise ValueError("recency_bias must be from 0 to 100")
        if not self.turn_causal and (self.recency_bias or self.strategy_embedding):
            raise ValueError("recency_bias and strategy_embedding need turn_causal")
        if not 0 <= self.steering_strength <= 10:
            raise ValueError("steering_strength must be from 0 to 10")
        if self.turn_causal and (self.encoder_layerdrop or self.decoder_layerdrop):
            raise ValueError("turn_causal has no layerdrop; set it to 0")
