"""From a conversation to MODERN's tensors."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from datasets import List, Value
from transformers import PreTrainedTokenizerBase

from esc_models.core.errors import InputError
from esc_models.core.format import Name
from esc_models.data.dialogue import Dialogue
from esc_models.data.processor import DialogueCollator, DialogueProcessor
from esc_models.data.protocols import Example
from esc_models.data.strategies import STRATEGIES
from esc_models.models.modern.batching import collate
from esc_models.models.modern.blocks import BlockSource, pack
from esc_models.models.modern.configuration import ModernConfig
from esc_models.models.modern.memory_processing import MemoryProcessing
from esc_models.models.modern.source import Block, TokenizedDialogue, as_row

_MIN_CONTEXT_LENGTH = 32
_EXCHANGE_CONCEPT_LENGTH = 8


class ModernProcessor(MemoryProcessing, DialogueProcessor):
    """Adds emotions and concepts to a conversation, and tokenizes it.

    Args:
        strategies: The strategies' names, in the order of the model's.
        frequent_anchors: Concepts too common to be worth their neighbours.
        max_source_length: Tokens in [t; I; C] (L in the paper).
        concept_length: Those of them that are set aside for C when there is a concept index;
            in the turn-causal form, for each exchange's.
        max_reply_length: Tokens of a reply that are learned or scored.
        turn_causal: Write the source as that form's blocks. It must agree with the model's.
        show_strategies: Name the strategies of the supporter's earlier turns in the source.
    """

    config_class = ModernConfig

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        strategies: Sequence[str] = STRATEGIES,
        frequent_anchors: Sequence[str] = (),
        max_source_length: int = 512,
        concept_length: int = 64,
        max_reply_length: int = 512,
        turn_causal: bool = False,
        show_strategies: bool = False,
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
        self.turn_causal = turn_causal
        self.show_strategies = show_strategies

    @classmethod
    def _for_backbone(cls, backbone: Name, settings: dict[str, Any]) -> dict[str, Any]:
        positions = ModernConfig.from_backbone(backbone).max_position_embeddings
        for length in ("max_source_length", "max_reply_length"):
            if settings.setdefault(length, min(512, positions)) > positions:
                raise InputError(f"{length} exceeds the {positions} positions of {backbone}")
        if settings.get("turn_causal"):
            settings.setdefault("concept_length", _EXCHANGE_CONCEPT_LENGTH)
        settings.setdefault("concept_length", settings["max_source_length"] // 8)
        return settings

    @property
    def model_input_names(self) -> list[str]:
        return ["input_ids", "attention_mask", "segment_ids"] + ["block_ids"] * self.turn_causal

    def signature_fields(self, protocol: str) -> dict[str, str]:
        fields = super().signature_fields(protocol)
        if self.show_strategies and protocol != "paper":
            fields["earlier_strategies"] = "shown"
        return fields

    def columns(self, packed: bool) -> dict[str, Any]:
        """The features of an encoded example, or of a row that `pack` gives."""
        numbers = List(Value("int32"))
        columns = {"input_ids": numbers, "segment_ids": List(Value("int8")), "labels": numbers}
        if self.turn_causal:
            columns["block_ids"] = numbers
            if packed:
                return columns | dict.fromkeys(
                    ("reply_blocks", "reply_ids", "strategy_labels"), numbers
                )
        text = Value("string")
        about = {"id": text, "gold_strategy": text, "concepts": List(text), "reference": text}
        return columns | {"strategy_labels": Value("int32"), **about}

    def pack(self, examples: Iterable[Mapping[str, Any]]) -> Iterable[Mapping[str, Any]]:
        return pack(examples) if self.turn_causal else examples

    def check_matches(self, config: ModernConfig) -> None:
        super().check_matches(config)
        if self.turn_causal != config.turn_causal:
            raise InputError(
                f"the processor has turn_causal={self.turn_causal} and the model "
                f"{config.turn_causal}; give both from_backbone calls the same"
            )

    def encode(self, dialogue: Dialogue, stops: Sequence[int]) -> list[dict[str, Any]]:
        return [as_row(blocks, self.turn_causal) for blocks in self._sources(dialogue, stops)]

    def encode_reply(self, example: Example, limit: int | None = None) -> dict[str, Any]:
        return super().encode_reply(example, limit) | self._strategy_label(example)

    def collate(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
        limits = self.max_source_length, self.max_reply_length
        return collate(rows, self.tokenizer.pad_token_id, *limits, self.turn_causal)

    def _sources(self, dialogue: Dialogue, stops: Sequence[int]) -> list[list[Block]]:
        """For each stop, the blocks of [t; I; C]. The paper's form has one."""
        shown = self.strategies if self.show_strategies else ()
        tokenized = TokenizedDialogue(dialogue, self.tokenizer, shown)
        index = self.knowledge.concepts
        budget = 0 if index is None else self.concept_length

        def rank(start: int, stop: int) -> list[str]:
            if index is None:
                return []
            anchors = [utterance.concepts for utterance in dialogue.utterances[start:stop]]
            # A concept takes two tokens or more; an exchange passes over those shown before.
            limit = 2 * budget if self.turn_causal else budget // 2
            return index.related(anchors, skip=self.frequent_anchors, limit=limit)

        length = self.max_source_length
        if self.turn_causal:
            return BlockSource(dialogue, tokenized, length, budget, rank).windows(stops)
        sources = []
        for stop in stops:
            context, first = tokenized.context(stop, length - budget)
            sources.append([context + tokenized.concepts(rank(first, stop), budget)])
        return sources


class DataCollatorForModern(DialogueCollator):
    """Pads the rows of `load_esconv` into batches for the Trainer."""
