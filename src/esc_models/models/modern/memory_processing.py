"""What MODERN's processors do on any backbone: strategies, emotions and concepts."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import fspath
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import check_agrees, is_checkpoint
from esc_models.core.format import Name, reading
from esc_models.core.tokenizer import load_tokenizer
from esc_models.data.dialogue import Dialogue
from esc_models.data.processor import DialogueProcessor
from esc_models.data.protocols import Example
from esc_models.data.strategies import STRATEGIES, find_strategy
from esc_models.evaluation.metrics.strategy import score_strategies
from esc_models.knowledge.annotation import INDEX_FILE, Knowledge
from esc_models.knowledge.conceptnet.dump import load_conceptnet
from esc_models.knowledge.conceptnet.index import frequent_anchors
from esc_models.knowledge.emotions.adapter import ADAPTER_FILE
from esc_models.knowledge.emotions.detector import BUILT_IN, EmotionDetector
from esc_models.knowledge.vocabulary import impersonal_in, shared_terms
from esc_models.models.modern.losses import IGNORED
from esc_models.models.modern.source import Block, Segment

logger = logging.getLogger(__name__)

# To measure a corpus: detecting every emotion would take minutes, and its word is a token or two.
_ANY_EMOTION = "neutral"

# A mixin, since a checkpoint names the processor that derives from `DialogueProcessor` directly.
if TYPE_CHECKING:
    _Processor = DialogueProcessor
else:
    _Processor = object


class MemoryProcessing(_Processor):
    config_class: ClassVar[Any]
    strategies: list[str]
    frequent_anchors: list[str]
    concept_length: int

    files = (*DialogueProcessor.files, INDEX_FILE, ADAPTER_FILE)
    knowledge: Knowledge = Knowledge()
    # Its model is yet to be made from the checkpoint, so it may have other strategies.
    _fine_tunes = False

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
        if is_checkpoint(backbone, cls.config_class):
            processor = cls.from_pretrained(backbone, conceptnet=conceptnet)
            if emotions != BUILT_IN:
                settings["emotions"] = None if emotions is None else EmotionDetector(emotions).name
            check_agrees(backbone, processor.to_dict() | processor.knowledge.contents, settings)
            processor._fine_tunes = True
            return processor
        settings = cls._for_backbone(backbone, settings)
        with reading(backbone):
            tokenizer = load_tokenizer(backbone)
        processor = cls(tokenizer, **settings)
        processor.knowledge = Knowledge(
            None if emotions is None else EmotionDetector(emotions),
            None if conceptnet is None else load_conceptnet(str(conceptnet)),
        )
        return processor

    @classmethod
    def _for_backbone(cls, backbone: Name, settings: dict[str, Any]) -> dict[str, Any]:
        """The constructor's settings, checked against a plain backbone."""
        return settings

    @classmethod
    def preview(cls, name: Name, conceptnet: Name | None, train: Sequence[Dialogue]) -> Self:
        return cls.from_backbone(name, conceptnet=conceptnet).fit_quickly(train)

    def fit_quickly(self, train: Sequence[Dialogue]) -> Self:
        """Without detecting emotions, which is slow and decides nothing that is fitted."""
        return self.fit(Knowledge(concepts=self.knowledge.concepts).annotate(train))

    @property
    def has_concepts(self) -> bool:
        return self.knowledge.concepts is not None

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

    def check_matches(self, config: Any) -> None:
        """Labels are numbers, so they would silently stand for other strategies."""
        super().check_matches(config)
        if self.strategies != config.strategies:
            raise InputError(
                f"the processor's strategies {self.strategies} are not the model's "
                f"{config.strategies}; give from_backbone strategies=processor.strategies"
            )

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
        """For each stop, the blocks of its source."""
        raise NotImplementedError

    def _strategy_id(self, name: str | None) -> int:
        return self.strategies.index(name) if name in self.strategies else IGNORED

    def _strategy_label(self, example: Example) -> dict[str, int]:
        return {"strategy_labels": self._strategy_id(example.strategy)}

    def _attach_conceptnet(self, name: Name, source: Name) -> None:
        if not self.concept_length:
            raise InputError(
                f"{name}: was trained without concepts, so it has no use for ConceptNet"
            )
        self.knowledge = replace(self.knowledge, concepts=load_conceptnet(fspath(source)))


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
