"""The model card of a run."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from huggingface_hub import ModelCard, ModelCardData

from esc_models.data.sample import SAMPLE
from esc_models.training.recipe import TINY, Recipe
from esc_models.version import __version__

_TEXT = """\
---
{metadata}
---

# MODERN

Writes a supporter's next turn in an emotional-support conversation, after
[Jia et al. (2024)](https://ceur-ws.org/Vol-3649/Paper2.pdf). Trained with esc-models {version}.

```python
import esc_models
from transformers import pipeline

support = pipeline("emotional-support", model="path/to/this/folder")
support([{{"role": "user", "content": "I lost my job and I can't sleep."}}])
```

## Training

| | |
|---|---|
{facts}

The scores are the Trainer's, on the validation examples, with the predicted strategy.

## Limits

It is a research model, not a counsellor, and not for conversations about self-harm. It can give
poor advice, and may claim experiences that it does not have.

Its data's licence applies to it: ESConv's is CC BY-NC 4.0. A concept index built from ConceptNet
is CC BY-SA 4.0.
"""


def write_card(folder: Path, recipe: Recipe, facts: Mapping[str, Any]) -> None:
    """Write README.md from the recipe and from `facts` about how the run went."""
    on_hub = recipe.backbone != TINY and not Path(recipe.backbone).is_dir()
    metadata = ModelCardData(
        language="en",
        library_name="transformers",
        pipeline_tag="text-generation",
        tags=["conversational", "emotional-support", "esc-models"],
        base_model=recipe.backbone if on_hub else None,
    )
    data = "the bundled model-written sample" if recipe.data == SAMPLE else recipe.data
    graph = "the bundled model-written graph" if recipe.conceptnet == SAMPLE else recipe.conceptnet
    rows = {
        "backbone": _short(recipe.backbone),
        "data": _short(data or "thu-coai/esconv"),
        "protocol": recipe.protocol,
        "form": "turn-causal" if recipe.turn_causal else "the paper's",
        "emotions": _short(recipe.emotions) if recipe.use_emotions else "none",
        "concepts": _short(graph) if recipe.use_concepts else "none",
        "memory slots": recipe.memory_slots if recipe.use_memory else "none",
        "LoRA rank": recipe.lora_rank or "none",
        **facts,
    }
    table = "\n".join(f"| {name} | {_cell(value)} |" for name, value in rows.items())
    text = _TEXT.format(metadata=metadata.to_yaml(), version=__version__, facts=table)
    ModelCard(text).save(folder / "README.md")


def _short(source: str) -> str:
    """A card is published, so it names a file without saying where it lay."""
    return Path(source).resolve().name if Path(source).exists() else source


def _cell(value: object) -> str:
    text = f"{value:.4g}" if isinstance(value, float) else " ".join(str(value).split())
    return re.sub(r"([\\`*_\[\]<>|&$~])", r"\\\1", text)
