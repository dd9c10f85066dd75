"""The systems that the benchmark compares, all with the settings of `modern-cpu`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch
from transformers import BartForConditionalGeneration, BatchEncoding

from esc_models.core.hardware import best_device, best_precision
from esc_models.core.inference import pack_for_inference
from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import cut_examples
from esc_models.evaluation.speed.workload import Workload
from esc_models.knowledge.annotation import Knowledge
from esc_models.knowledge.conceptnet.index import ConceptIndex
from esc_models.knowledge.emotions.detector import EmotionDetector
from esc_models.models.modern.processing import ModernProcessor
from esc_models.models.modern.recipe import ModernRecipe
from esc_models.training.reading import read_recipe

BASELINE_SOURCE_TOKENS = 512

Row = Mapping[str, Any]


@dataclass(frozen=True)
class Systems:
    workload: Workload
    concepts: ConceptIndex

    @cached_property
    def device(self) -> torch.device:
        return best_device()

    @property
    def dtype(self) -> torch.dtype:
        return torch.bfloat16 if best_precision(self.device) == "bfloat16" else torch.float32

    @property
    def int8(self) -> bool:
        return best_precision(self.device) == "int8"

    @property
    def batch_size(self) -> int:
        return 32 if self.device.type == "cpu" else 256

    @cached_property
    def recipes(self) -> dict[str, ModernRecipe]:
        ours = replace(read_recipe("modern-cpu", [])[0], backbone=self.workload.backbone)
        # Left-out concepts and strategies would give ours a shorter source than the baseline's.
        ours = replace(ours, concept_dropout=0, strategy_dropout=0)
        alike = "backbone lora_rank dropout attention_dropout activation_dropout decoding"
        paper_form = ModernRecipe(**{key: vars(ours)[key] for key in alike.split()})
        return {"ours": ours, "paper_form": paper_form}

    def processor(self, name: str) -> ModernProcessor:
        """With a detector that is loaded, and has met none of the dialogues."""
        detector = EmotionDetector(self.workload.classifier)
        detector(["Hello"])
        knowledge = Knowledge(detector, self.concepts)
        return self.recipes[name].new_processor(knowledge)

    def stock_bart(self) -> BartForConditionalGeneration:
        ours = self.recipes["ours"]
        return BartForConditionalGeneration.from_pretrained(
            self.workload.backbone,
            dropout=ours.dropout,
            attention_dropout=ours.attention_dropout,
            activation_dropout=ours.activation_dropout,
        ).to(self.device)

    def for_replies(self, model: Any) -> Any:
        """One of our models as `chat` would load it."""
        pack_for_inference(model.to(self.device, self.dtype), self.int8)
        return model


def examples_of(processor: Any, dialogues: Sequence[Dialogue]) -> list[Row]:
    rows: list[Row] = []
    for dialogue in processor.knowledge.annotate(dialogues):
        examples = cut_examples(dialogue, "merged")
        sources = processor.encode(dialogue, [example.start for example in examples])
        rows += [s | processor.encode_reply(e) for s, e in zip(sources, examples, strict=True)]
    return rows


def in_batches(rows: Sequence[Row], size: int) -> list[Sequence[Row]]:
    """Grouped by length, which spares a batch most of its padding."""
    rows = sorted(rows, key=lambda row: len(row["input_ids"]))
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def stock_inputs(processor: Any, rows: Sequence[Row]) -> BatchEncoding:
    """The newest tokens of our sources, and the labels, as stock BART takes them."""
    sources = [row["input_ids"][-BASELINE_SOURCE_TOKENS:] for row in rows]
    inputs = processor.tokenizer.pad({"input_ids": sources}, return_tensors="pt")
    labels = [torch.tensor(row["labels"]) for row in rows]
    inputs["labels"] = torch.nn.utils.rnn.pad_sequence(labels, True, -100)
    return inputs
