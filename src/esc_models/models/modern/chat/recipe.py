"""The recipe fields of MODERN on a chat model."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, Self

from esc_models.data.dialogue import Dialogue
from esc_models.knowledge.vocabulary import redacted
from esc_models.models.modern.chat.processing import SYSTEM_PROMPT
from esc_models.models.modern.recipe import MemoryRecipe
from esc_models.training.tiny import TINY, tiny_chat_backbone


@dataclass
class ModernChatRecipe(MemoryRecipe):
    backbone: str = "ibm-granite/granite-3.3-2b-instruct"
    conceptnet: str | None = None
    concept_length: int = 8
    max_source_length: int = 1024
    dropout: float = 0.0
    attention_dropout: float = 0.0
    activation_dropout: float = 0.0
    system_prompt: str = SYSTEM_PROMPT
    memory_layer: int | None = None
    frozen_layers: int | None = None
    memory_width: int = 256
    soft_tokens: int = 4

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.dropout or self.attention_dropout or self.activation_dropout:
            raise ValueError("a chat backbone keeps the dropout of its own config")
        self.use_concepts = self.use_concepts and self.conceptnet is not None

    def checkpoint_settings(self, asked: Collection[str]) -> dict[str, Any]:
        stored, known = super().checkpoint_settings(asked), self.inherited.knowledge
        has_concepts = known.concepts is not None or stored["conceptnet"] is not None
        return stored | {"use_emotions": known.emotions is not None, "use_concepts": has_concepts}

    @property
    def packs_replies(self) -> bool:
        return True

    def processor_arguments(self) -> dict[str, Any]:
        return {"system_prompt": self.system_prompt}

    def with_backbones(self, dialogues: Sequence[Dialogue], seed: int) -> Self:
        if self.backbone != TINY:
            return self
        return self.changed(backbone=str(tiny_chat_backbone(redacted(dialogues), seed)))
