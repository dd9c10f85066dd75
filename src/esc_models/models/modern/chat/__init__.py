"""MODERN on a decoder-only chat model."""

from pathlib import Path

from esc_models.core.spec import ModelSpec
from esc_models.models import modern
from esc_models.models.modern.chat.modeling import ModernForCausalLM
from esc_models.models.modern.chat.processing import ModernChatProcessor
from esc_models.models.modern.chat.recipe import ModernChatRecipe

SPEC = ModelSpec(
    name="modern-chat",
    title="MODERN on a chat model",
    model=ModernForCausalLM,
    processor=ModernChatProcessor,
    recipe=ModernChatRecipe,
    summary=modern.SPEC.summary,
    citation=modern.SPEC.citation,
    recipes=sorted(Path(__file__).parent.glob("recipes/*.yaml")),
    ablations={name: flags for name, flags in modern.SPEC.ablations.items() if "without" in name},
)
