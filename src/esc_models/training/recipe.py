"""A recipe: what to train and on which data. The manual explains each field."""

import copy
import logging
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Self

from datasets import Dataset
from transformers import TrainerCallback

from esc_models.core.decoding import set_decoding
from esc_models.core.fine_tuning import check_agrees
from esc_models.data.annotator import Annotator
from esc_models.data.dialogue import Dialogue
from esc_models.data.formats.layout import Layout
from esc_models.knowledge.emotions.detector import BUILT_IN
from esc_models.knowledge.vocabulary import redacted
from esc_models.training.callbacks import RunCallback
from esc_models.training.tiny import TINY, tiny_backbone

logger = logging.getLogger(__name__)


@dataclass
class Recipe:
    """The fields that all models have beside `Seq2SeqTrainingArguments`' own."""

    # These four are no flags: its model's `ModelSpec`, the corpus's own names, the name of the
    # recipe or its file, and the backbone's processor if that is one of our checkpoints.
    spec: Any = field(default=None, init=False, repr=False)
    layout: Layout = field(default_factory=Layout, init=False)
    name: str | None = field(default=None, init=False)
    inherited: Any = field(default=None, init=False, repr=False, compare=False)

    backbone: str = "facebook/bart-base"
    data: str | None = None
    data_license: str | None = None
    protocol: str = "merged"
    emotions: str = BUILT_IN
    max_source_length: int = 512
    skip_crowd_talk: bool = False
    abrupt_openings: float = 0.0
    dropout: float = 0.1
    attention_dropout: float = 0.1
    activation_dropout: float = 0.1
    lora_rank: int = 0
    decoding: str = "{}"
    max_validation_examples: int | None = None
    keep_checkpoints: bool = False

    def __post_init__(self) -> None:
        if self.data_license and not re.fullmatch(r"[a-z0-9][a-z0-9.-]*", self.data_license):
            raise ValueError("data_license must be a Hub licence id, such as cc-by-4.0 or other")
        if not 0 <= self.abrupt_openings <= 1:
            raise ValueError("abrupt_openings must be from 0 to 1")
        if self.lora_rank < 0:
            raise ValueError("lora_rank must not be negative")
        if self.max_validation_examples is not None and self.max_validation_examples < 1:
            raise ValueError("max_validation_examples must be at least 1")
        if not all(
            0 <= p < 1 for p in (self.dropout, self.attention_dropout, self.activation_dropout)
        ):
            raise ValueError("each dropout must be at least 0 and below 1")

    def changed(self, **values: Any) -> Self:
        """A copy. `dataclasses.replace` would lose the fields that are no flags."""
        changed = copy.copy(self)
        vars(changed).update(values)
        return changed

    @property
    def fine_tunes(self) -> bool:
        return self.inherited is not None

    @property
    def inputs(self) -> list[str | None]:
        """Its fields that may name a file or a folder, which a run must leave as it is."""
        return [self.backbone, self.data, self.emotions]

    @property
    def packs_replies(self) -> bool:
        """Whether its processor puts several replies in a row."""
        return False

    @property
    def loss_scores(self) -> Sequence[str]:
        """What validation gives without writing replies, beside the loss."""
        return ["perplexity"]

    def inherit(self, stated: Collection[str], asked: Collection[str]) -> None:
        """Take the fields that the checkpoint in `backbone` decides, or that nobody has `stated`.

        A packaged recipe's own values give way. What the user has `asked` for must agree.
        """
        self.inherited = self.spec.processor.from_backbone(self.backbone)
        stored = self.checkpoint_settings(asked)
        fixed = {name for name in stored if name not in self.spec.model.config_class.adjustable}
        check_agrees(self.backbone, stored, {n: getattr(self, n) for n in asked if n in fixed})
        if yielded := [n for n in stated if n in fixed and getattr(self, n) != stored[n]]:
            logger.info("The checkpoint decides these, not the recipe: %s", ", ".join(yielded))
        for name, value in stored.items():
            if name in fixed or name not in stated:
                setattr(self, name, value)

    def checkpoint_settings(self, asked: Collection[str]) -> dict[str, Any]:
        """Its fields as the checkpoint in `backbone` has them."""
        config = self.spec.model.config_class.from_backbone(self.backbone)
        stored = config.to_dict() | self.inherited.to_dict()
        return {
            field.name: stored[field.name]
            for field in fields(self)
            if field.init and field.name in stored
        }

    def open_knowledge(self) -> Any:
        return Annotator()

    def suit(self, dialogues: Sequence[Dialogue], knowledge: Any) -> Any:
        """The knowledge to train with, once it is known what these dialogues can teach."""
        return knowledge

    def new_processor(self, knowledge: Any) -> Any:
        new = self.spec.processor.from_backbone
        return self.inherited or new(self.backbone, max_source_length=self.max_source_length)

    def new_model(self, processor: Any) -> Any:
        settings = self.settings_of(self.spec.model.config_class) | self.model_arguments(processor)
        model = self.spec.model.from_backbone(self.backbone, **settings)
        set_decoding(model.generation_config, self.decoding, processor.tokenizer)
        return model

    def model_arguments(self, processor: Any) -> dict[str, Any]:
        """What `from_backbone` takes from the fitted processor."""
        return {}

    def describe(self, processor: Any) -> dict[str, Any]:
        """Its own rows of the model card."""
        return {}

    def licenses(self, knowledge: Any) -> tuple[str, ...]:
        """The ids of those that bind the knowledge, where this run brought it in."""
        return ()

    def preview(self, train: Sequence[Dialogue], download: bool) -> tuple[Any, list[str]]:
        """A processor for `inspect` that needs no training, and notes on what it leaves out.

        Remote knowledge is left out too, unless the user has asked to `download` it.
        """
        knowledge = self.open_knowledge()
        return self.new_processor(knowledge).fit(knowledge.annotate(train)), []

    def with_backbones(self, dialogues: Sequence[Dialogue], seed: int) -> Self:
        """The recipe with folders in place of the tiny random backbones."""
        if self.backbone != TINY:
            return self
        return self.changed(backbone=str(tiny_backbone(redacted(dialogues), seed)))

    def callback(self) -> TrainerCallback:
        return RunCallback()

    def finish(self, model: Any, learned: Dataset) -> None:
        """Set what follows from the training split once training is over."""

    def settings_of(self, config_class: type) -> dict[str, Any]:
        """Those of its fields that are also fields of a model's config. None leaves one unset."""
        names = {setting.name for setting in fields(config_class)}
        return {n: value for n, value in vars(self).items() if n in names and value is not None}
