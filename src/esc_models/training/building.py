"""The processor and the model that a recipe describes."""

import numpy as np
from datasets import Dataset

from esc_models.knowledge.annotation import Knowledge
from esc_models.modern.configuration import ModernConfig
from esc_models.modern.modeling import ModernForConditionalGeneration
from esc_models.modern.processing import ModernProcessor
from esc_models.pretrained.decoding import set_decoding
from esc_models.training.recipe import Recipe


def new_processor(recipe: Recipe, backbone: str, knowledge: Knowledge) -> ModernProcessor:
    processor = ModernProcessor.from_backbone(
        backbone,
        emotions=None,
        max_source_length=recipe.max_source_length,
        concept_length=recipe.concept_length if recipe.use_concepts else 0,
        turn_causal=recipe.turn_causal,
        show_strategies=recipe.show_strategies,
    )
    processor.knowledge = knowledge
    return processor


def new_model(
    recipe: Recipe, backbone: str, processor: ModernProcessor
) -> ModernForConditionalGeneration:
    model = ModernForConditionalGeneration.from_backbone(
        backbone, strategies=processor.strategies, **recipe.settings_of(ModernConfig)
    )
    set_decoding(model.generation_config, recipe.decoding, processor.tokenizer)
    return model


def balancing_offsets(rows: Dataset, strategies: int, balance: float) -> list[float]:
    """`balance` times the log of how much rarer each strategy is than the commonest."""
    labels = np.hstack(list(rows["strategy_labels"]))
    counts = np.bincount(labels[labels >= 0], minlength=strategies)
    offsets = balance * np.log(max(counts.max(), 1) / np.maximum(counts, 1))
    return np.where(counts > 0, offsets, 0).round(4).tolist()
