"""What MODERN does with its `memory` on any backbone: learn from it, steer by it, and explain."""

from typing import Any, Self

from torch import Tensor, nn
from transformers import initialization

from esc_models.core.model import DialogueModel
from esc_models.data.strategies import find_strategy
from esc_models.models.modern.conversation_cache import ConversationCache
from esc_models.models.modern.losses import Replies
from esc_models.models.modern.memory import StrategyMemory
from esc_models.models.modern.outputs import ModernOutput
from esc_models.models.modern.ports import Reader, Writer
from esc_models.models.modern.steering import Choice, allowed_strategies

_EMBEDDING = "strategy_embedding.weight"
# The weights that have a row for each strategy.
_BY_STRATEGY = (
    "memory.predictor.head.2.",
    "memory.extractor.head.",
    "memory.patterns",
    "memory.filled",
    _EMBEDDING,
)


class MemoryModel(DialogueModel):
    """Its config is a `MemoryConfig`."""

    memory: StrategyMemory
    gold_names = ("labels", "strategy_labels", "reply_ids")
    _keep_in_fp32_modules_strict: Any = ("patterns", "moments")

    def recall(self, context: Tensor, mask: Tensor, strategy_ids: Tensor) -> Tensor:
        """m [replies, hidden], from H [replies, length, hidden]. A subclass may change it here."""
        return self.memory(context, mask, strategy_ids)

    def explain(self, encoded: Any) -> list[dict[str, Any]]:
        """For each reply, the strategy that was used and the predictor's probabilities."""
        names = self.config.strategies
        if not names:
            return [{"strategy": None, "strategy_scores": {}} for _ in encoded["strategy_ids"]]
        scores = encoded["strategy_logits"].float().softmax(-1).tolist()
        return [
            {"strategy": names[chosen], "strategy_scores": dict(zip(names, row, strict=True))}
            for chosen, row in zip(encoded["strategy_ids"].tolist(), scores, strict=True)
        ]

    @property
    def strategies(self) -> list[str]:
        return list(self.config.strategies) if self.config.use_memory else []

    def check_strategy(self, strategy: Choice) -> None:
        allowed_strategies(strategy, self.config, 1)

    def new_conversation_cache(self) -> ConversationCache:
        return ConversationCache()

    def _with_losses(
        self,
        decoded: Any,
        replies: Replies,
        scored: tuple[Tensor, Tensor, Tensor],
        patterns: Tensor | None,
        step_tokens: Tensor | int | None,
    ) -> ModernOutput:
        """`scored` is L_g, then each reply's summed loss and its length."""
        config, memory, (generation_loss, losses, lengths) = self.config, self.memory, scored
        terms = {"generation_loss": generation_loss}
        terms["strategy_loss"] = replies.strategy_loss(decoded["strategy_logits"])  # equation 9
        loss = generation_loss + config.strategy_loss_weight * terms["strategy_loss"]
        if patterns is not None:
            terms["pattern_loss"] = replies.strategy_loss(memory.classify(patterns))  # equation 5
            loss = loss + config.pattern_loss_weight * terms["pattern_loss"]  # equation 13
            memory.hold(patterns, replies.strategies)  # for equations 6 and 7
        if self.accepts_loss_kwargs and step_tokens is not None:
            loss = loss * (replies.labels >= 0).sum() / step_tokens
        by_row = replies.by_row(
            reply_losses=losses,
            reply_lengths=lengths,
            strategy_ids=decoded["strategy_ids"],
            strategy_labels=replies.strategies,
        )
        return ModernOutput(**{**decoded, "loss": loss, **terms, **by_row})

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, StrategyMemory):
            for bank in module.buffers(recurse=False):
                initialization.zeros_(bank)
        elif isinstance(module, Reader):
            initialization.zeros_(module.moments)
        elif isinstance(module, Writer):
            initialization.zeros_(module.weight)

    def _carried_over(self, earlier: Self) -> dict[str, Tensor]:
        return _carry_over(earlier, self)


def _carry_over(earlier_model: Any, model: Any) -> dict[str, Tensor]:
    """The earlier model's weights, with rows for `model`'s strategies: kept by name, or new."""
    earlier, earlier_names = earlier_model.state_dict(), earlier_model.config.strategies
    fresh, names = model.state_dict(), model.config.strategies
    weights = dict(earlier)
    if names == earlier_names:
        return weights
    places = [find_strategy(name, earlier_names) for name in names]
    kept = {row: place for row, place in enumerate(places) if place is not None}
    for key in earlier.keys() & fresh.keys():
        if key.startswith(_BY_STRATEGY) and earlier[key].shape[1:] == fresh[key].shape[1:]:
            weights[key] = fresh[key].clone()
            if key == _EMBEDDING:
                # Steering pushes away from the mean, so any other start would already steer.
                weights[key][:] = earlier[key][list(kept.values()) or slice(None)].mean(0)
            weights[key][list(kept)] = earlier[key][list(kept.values())]
    return weights
