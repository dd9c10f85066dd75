"""From a conversation to MODERN's tensors."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import torch
from datasets import List, Value
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import Example
from esc_models.data.strategies import STRATEGIES
from esc_models.errors import InputError
from esc_models.knowledge.annotation import Knowledge
from esc_models.knowledge.conceptnet import frequent_anchors
from esc_models.knowledge.conceptnet_dump import load_conceptnet
from esc_models.knowledge.emotions import BUILT_IN, EmotionDetector
from esc_models.knowledge.processing import DialogueProcessor
from esc_models.modern.backbone import backbone_config
from esc_models.modern.configuration import ModernConfig
from esc_models.modern.losses import IGNORED
from esc_models.modern.source import TokenizedDialogue, text_ids
from esc_models.pretrained.format import Name, reading

_MIN_CONTEXT_LENGTH = 32
# A matrix multiply of a shape met before is faster, so batches come in few lengths.
_LENGTH_STEP = 8


class ModernProcessor(DialogueProcessor):
    """Adds emotions and concepts to a conversation, and tokenizes it.

    Args:
        strategies: The strategies' names, in the order of the model's.
        frequent_anchors: Concepts too common to be worth their neighbours.
        max_source_length: Tokens in [t; I; C] (L in the paper).
        concept_length: Those of them that are set aside for C when there is a concept index.
        max_reply_length: Tokens of a reply that are learned or scored.
    """

    columns: ClassVar[Mapping[str, Any]] = {
        "input_ids": List(Value("int32")),
        "segment_ids": List(Value("int8")),
        "concepts": List(Value("string")),
        "labels": List(Value("int32")),
        "strategy_labels": Value("int32"),
        "reference": Value("string"),
    }

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        strategies: Sequence[str] = STRATEGIES,
        frequent_anchors: Sequence[str] = (),
        max_source_length: int = 512,
        concept_length: int = 64,
        max_reply_length: int = 512,
    ) -> None:
        if concept_length < 0 or max_source_length < concept_length + _MIN_CONTEXT_LENGTH:
            raise InputError(
                f"max_source_length ({max_source_length}) must exceed concept_length "
                f"({concept_length}, not negative) by at least {_MIN_CONTEXT_LENGTH}"
            )
        if max_reply_length < 3:
            raise InputError("max_reply_length must be at least 3")
        if None in (tokenizer.bos_token_id, tokenizer.eos_token_id, tokenizer.pad_token_id):
            raise InputError("the tokenizer lacks BART's start, end or padding token")
        super().__init__(tokenizer)
        self.strategies = list(strategies)
        self.frequent_anchors = list(frequent_anchors)
        self.max_source_length = max_source_length
        self.concept_length = concept_length
        self.max_reply_length = max_reply_length

    @classmethod
    def from_backbone(
        cls,
        backbone: Name,
        *,
        emotions: Name | None = BUILT_IN,
        conceptnet: Name | None = None,
        **settings: Any,
    ) -> Self:
        """A processor with the backbone's tokenizer, for `load_esconv` to fit.

        Args:
            emotions: A text classifier's Hub name or folder. The default is ours; None is none.
            conceptnet: A ConceptNet dump's path or URL, or a built index. None is no concepts.
            settings: As for the constructor.
        """
        positions = backbone_config(backbone).max_position_embeddings
        for length in ("max_source_length", "max_reply_length"):
            if settings.setdefault(length, min(512, positions)) > positions:
                raise InputError(f"{length} exceeds the {positions} positions of {backbone}")
        settings.setdefault("concept_length", settings["max_source_length"] // 8)
        with reading(backbone):
            tokenizer = AutoTokenizer.from_pretrained(backbone)
        processor = cls(tokenizer, **settings)
        processor.knowledge = Knowledge(
            None if emotions is None else EmotionDetector(emotions),
            None if conceptnet is None else load_conceptnet(str(conceptnet)),
        )
        return processor

    @property
    def model_input_names(self) -> list[str]:
        return ["input_ids", "attention_mask", "segment_ids"]

    def fit(self, dialogues: Iterable[Dialogue]) -> Self:
        """A copy with the strategies and frequent anchors of annotated training dialogues.

        A checkpoint's processor keeps what its model has learned with, and only gains what is new.
        """
        labels: set[str] = set()

        def mentions() -> Iterable[Sequence[str]]:
            for dialogue in dialogues:
                labels.update(u.strategy for u in dialogue.utterances if u.strategy)
                yield from (utterance.concepts for utterance in dialogue.utterances)

        fitted = copy.copy(self)
        fitted.frequent_anchors = frequent_anchors(mentions())
        if self.from_checkpoint:
            fitted.frequent_anchors = self.frequent_anchors or fitted.frequent_anchors
            fitted.strategies = self.strategies + sorted(labels - {*self.strategies})
            return fitted
        if not labels:
            raise InputError("no reply in the training split has a strategy, and MODERN needs them")
        fitted.strategies = [s for s in STRATEGIES if s in labels] + sorted(labels - {*STRATEGIES})
        return fitted

    def check_matches(self, config: ModernConfig) -> None:
        """Labels are numbers, so they would silently stand for other strategies."""
        if self.strategies != config.strategies:
            raise InputError(
                f"the processor's strategies {self.strategies} are not the model's "
                f"{config.strategies}; give from_backbone strategies=processor.strategies"
            )

    def encode(self, dialogue: Dialogue, stops: Sequence[int]) -> list[dict[str, Any]]:
        tokenized = TokenizedDialogue(dialogue, self.tokenizer)
        index = self.knowledge.concepts
        budget = 0 if index is None else self.concept_length
        rows = []
        for stop in stops:
            context, first = tokenized.context(stop, self.max_source_length - budget)
            ranked: list[str] = []
            if index is not None:
                anchors = [utterance.concepts for utterance in dialogue.utterances[first:stop]]
                ranked = index.related(anchors, skip=self.frequent_anchors, limit=budget // 2)
            tokens, concepts = tokenized.concepts(ranked, budget)
            ids, segments = zip(*context, *tokens, strict=True)
            rows.append(
                {"input_ids": list(ids), "segment_ids": list(segments), "concepts": concepts}
            )
        return rows

    def encode_reply(self, example: Example, limit: int | None = None) -> dict[str, Any]:
        """`labels`, `strategy_labels` and `reference`, of at most the first `limit` tokens."""
        reference = example.reply
        [ids] = text_ids(self.tokenizer, [reference])
        if limit is not None and len(ids) > limit:
            ids = ids[:limit]
            [reference] = self.decode_replies(np.array([ids]))
        labels = [self.tokenizer.bos_token_id, *ids, self.tokenizer.eos_token_id]
        known = example.strategy in self.strategies
        return {
            # A reply too long loses its end token too, lest the model learn to stop mid-sentence.
            "labels": labels[: self.max_reply_length],
            "strategy_labels": self.strategies.index(example.strategy or "") if known else IGNORED,
            "reference": reference,
        }

    def collate(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
        def column(name: str) -> list[Any]:
            return [row[name] for row in rows]

        ids, limit = column("input_ids"), self.max_source_length
        batch = {
            "input_ids": _pad(ids, self.tokenizer.pad_token_id, limit),
            "attention_mask": _pad([[1] * len(row) for row in ids], 0, limit),
            "segment_ids": _pad(column("segment_ids"), 0, limit),
        }
        if "labels" in rows[0]:
            batch["labels"] = _pad(column("labels"), IGNORED, self.max_reply_length)
        if "strategy_labels" in rows[0]:
            batch["strategy_labels"] = np.array(column("strategy_labels"), dtype=np.int64)
        return batch


class DataCollatorForModern:
    """Pads the rows of `load_esconv` into batches for the Trainer."""

    def __init__(self, processor: ModernProcessor) -> None:
        self.processor = processor

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        return {key: torch.from_numpy(array) for key, array in self.processor.collate(rows).items()}


def _pad(rows: Sequence[Sequence[int]], value: int, limit: int) -> np.ndarray:
    longest = max(map(len, rows))
    length = longest if len(rows) == 1 else min(longest + -longest % _LENGTH_STEP, limit)
    padded = np.full((len(rows), length), value, dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded
