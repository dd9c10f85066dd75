"""From a conversation to MODERN's tensors."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import fspath
from typing import Any, Self

import numpy as np
from datasets import List, Value
from transformers import PreTrainedTokenizerBase

from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import check_agrees, is_checkpoint
from esc_models.core.format import Name, reading
from esc_models.core.tokenizer import load_tokenizer
from esc_models.data.dialogue import Dialogue
from esc_models.data.processor import DialogueCollator, DialogueProcessor
from esc_models.data.protocols import Example
from esc_models.data.strategies import STRATEGIES, find_strategy
from esc_models.evaluation.metrics.strategy import score_strategies
from esc_models.knowledge.annotation import INDEX_FILE, Knowledge
from esc_models.knowledge.conceptnet.dump import load_conceptnet
from esc_models.knowledge.conceptnet.index import frequent_anchors
from esc_models.knowledge.emotions.adapter import ADAPTER_FILE
from esc_models.knowledge.emotions.detector import BUILT_IN, EmotionDetector
from esc_models.knowledge.vocabulary import impersonal_in, shared_terms
from esc_models.models.modern.batching import collate
from esc_models.models.modern.blocks import BlockSource, pack
from esc_models.models.modern.configuration import ModernConfig
from esc_models.models.modern.losses import IGNORED
from esc_models.models.modern.source import Block, Segment, TokenizedDialogue, as_row

logger = logging.getLogger(__name__)

_MIN_CONTEXT_LENGTH = 32
_EXCHANGE_CONCEPT_LENGTH = 8
# To measure a corpus: detecting every emotion would take minutes, and its word is a token or two.
_ANY_EMOTION = "neutral"


class ModernProcessor(DialogueProcessor):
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

    files = (*DialogueProcessor.files, INDEX_FILE, ADAPTER_FILE)
    knowledge: Knowledge = Knowledge()
    # Its model is yet to be made from the checkpoint, so it may have other strategies.
    _fine_tunes = False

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
    def from_backbone(
        cls,
        backbone: Name,
        *,
        emotions: Name | None = BUILT_IN,
        conceptnet: Name | None = None,
        **settings: Any,
    ) -> Self:
        """A processor with the backbone's tokenizer, for `load_esconv` to fit.

        A MODERN checkpoint as `backbone` gives its own settings, emotion detector and index.

        Args:
            emotions: A text classifier's Hub name or folder. The default is ours; None is none.
            conceptnet: A ConceptNet dump's path or URL, or a built index. None is no concepts.
            settings: As for the constructor.
        """
        if is_checkpoint(backbone, ModernConfig):
            processor = cls.from_pretrained(backbone, conceptnet=conceptnet)
            if emotions != BUILT_IN:
                settings["emotions"] = None if emotions is None else EmotionDetector(emotions).name
            check_agrees(backbone, processor.to_dict() | processor.knowledge.contents, settings)
            processor._fine_tunes = True
            return processor
        positions = ModernConfig.from_backbone(backbone).max_position_embeddings
        for length in ("max_source_length", "max_reply_length"):
            if settings.setdefault(length, min(512, positions)) > positions:
                raise InputError(f"{length} exceeds the {positions} positions of {backbone}")
        if settings.get("turn_causal"):
            settings.setdefault("concept_length", _EXCHANGE_CONCEPT_LENGTH)
        settings.setdefault("concept_length", settings["max_source_length"] // 8)
        with reading(backbone):
            tokenizer = load_tokenizer(backbone)
        processor = cls(tokenizer, **settings)
        processor.knowledge = Knowledge(
            None if emotions is None else EmotionDetector(emotions),
            None if conceptnet is None else load_conceptnet(str(conceptnet)),
        )
        return processor

    @classmethod
    def preview(cls, name: Name, conceptnet: Name | None, train: Sequence[Dialogue]) -> Self:
        return cls.from_backbone(name, conceptnet=conceptnet).fit_quickly(train)

    def fit_quickly(self, train: Sequence[Dialogue]) -> Self:
        """Without detecting emotions, which is slow and decides nothing that is fitted."""
        return self.fit(Knowledge(concepts=self.knowledge.concepts).annotate(train))

    @property
    def model_input_names(self) -> list[str]:
        return ["input_ids", "attention_mask", "segment_ids"] + ["block_ids"] * self.turn_causal

    @property
    def has_concepts(self) -> bool:
        return self.knowledge.concepts is not None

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

    def count_replies(self, row: Mapping[str, Any]) -> int:
        return np.size(row["strategy_labels"])

    def fit(self, dialogues: Iterable[Dialogue]) -> Self:
        """A copy with the strategies and frequent anchors of annotated training dialogues.

        A checkpoint's processor keeps what its model has learned with, and only gains what is new.
        Opened by `from_backbone`, it takes the dialogues' strategies instead, if they name any.
        """
        train = list(dialogues)
        labels = {u.strategy for d in train for u in d.utterances if u.strategy and u.target}
        fitted = super().fit(train)
        if not (self.from_checkpoint and self.frequent_anchors):
            fitted.frequent_anchors = _frequent_shared_anchors(train)
        if self.from_checkpoint and not (self._fine_tunes and labels):
            fitted.strategies = self.strategies + sorted(labels - {*self.strategies})
            return fitted
        fitted.strategies = [s for s in STRATEGIES if s in labels] + sorted(labels - {*STRATEGIES})
        _report_strategies(fitted.strategies, self.strategies if self.from_checkpoint else ())
        return fitted

    def check_matches(self, config: ModernConfig) -> None:
        """Labels are numbers, so they would silently stand for other strategies."""
        super().check_matches(config)
        if self.turn_causal != config.turn_causal:
            raise InputError(
                f"the processor has turn_causal={self.turn_causal} and the model "
                f"{config.turn_causal}; give both from_backbone calls the same"
            )
        if self.strategies != config.strategies:
            raise InputError(
                f"the processor's strategies {self.strategies} are not the model's "
                f"{config.strategies}; give from_backbone strategies=processor.strategies"
            )

    def encode(self, dialogue: Dialogue, stops: Sequence[int]) -> list[dict[str, Any]]:
        return [as_row(blocks, self.turn_causal) for blocks in self._sources(dialogue, stops)]

    def encode_reply(self, example: Example, limit: int | None = None) -> dict[str, Any]:
        known = example.strategy in self.strategies
        label = self.strategies.index(example.strategy or "") if known else IGNORED
        return super().encode_reply(example, limit) | {"strategy_labels": label}

    def collate(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
        limits = self.max_source_length, self.max_reply_length
        return collate(rows, self.tokenizer.pad_token_id, *limits, self.turn_causal)

    def kept_messages(self, dialogue: Dialogue, stops: Sequence[int]) -> list[int]:
        [dialogue] = replace(self.knowledge, emotions=None).annotate([dialogue])
        if self.knowledge.emotions:
            felt = (replace(utterance, emotion=_ANY_EMOTION) for utterance in dialogue.utterances)
            dialogue = replace(dialogue, utterances=tuple(felt))
        return [sum(block.whole for block in blocks) for blocks in self._sources(dialogue, stops)]

    def describe(self, row: Mapping[str, Any]) -> dict[str, Any]:
        label = row["strategy_labels"]
        return {"strategy": None if label == IGNORED else self.strategies[label]}

    def token_kinds(self, row: Mapping[str, Any]) -> list[str]:
        return [Segment(segment).name.lower() for segment in row["segment_ids"]]

    def score_choices(self, real: np.ndarray, *choices: np.ndarray) -> dict[str, Any]:
        """The predicted strategies, then the gold ones."""
        if not (known := real & (choices[1] >= 0)).any():
            return {}
        return score_strategies(*([self.strategies[i] for i in ids[known]] for ids in choices))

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

    def _attach_conceptnet(self, name: Name, source: Name) -> None:
        if not self.concept_length:
            raise InputError(
                f"{name}: was trained without concepts, so it has no use for ConceptNet"
            )
        self.knowledge = replace(self.knowledge, concepts=load_conceptnet(fspath(source)))


class DataCollatorForModern(DialogueCollator):
    """Pads the rows of `load_esconv` into batches for the Trainer."""


def _frequent_shared_anchors(train: Sequence[Dialogue]) -> list[str]:
    """A checkpoint lists them, and ConceptNet has names and numbers too."""
    shared = shared_terms(train, lambda utterance: utterance.concepts)
    allowed = set(filter(impersonal_in(train), shared))
    return frequent_anchors(
        [c for c in u.concepts if c in allowed] for dialogue in train for u in dialogue.utterances
    )


def _report_strategies(names: Sequence[str], earlier: Sequence[str]) -> None:
    if not names:
        logger.warning(
            "No training reply has a strategy, so the model will neither name nor take one"
        )
    places = {name: find_strategy(name, earlier) for name in names}
    changes = {
        "kept": [name for name in names if places[name] is not None],
        "new": [name for name in names if places[name] is None],
        "dropped": [name for place, name in enumerate(earlier) if place not in places.values()],
    }
    for change, changed in changes.items():
        if earlier and changed:
            logger.info("Strategies %s: %s", change, ", ".join(changed))
