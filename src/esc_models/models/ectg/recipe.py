"""ECTG's recipe fields, and the processor and the model that they describe."""

import logging
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from huggingface_hub.errors import StrictDataclassError

from esc_models.core.errors import InputError
from esc_models.data.corpora.sample import EMPATHETIC_SAMPLE
from esc_models.data.corpus import EMPATHETIC_DIALOGUES
from esc_models.data.dialogue import Dialogue
from esc_models.knowledge.emotions.detector import EmotionDetector
from esc_models.knowledge.vocabulary import redacted
from esc_models.models.ectg.callback import EctgCallback
from esc_models.models.ectg.causes.extractor import DEFAULT_BACKBONE, CauseExtractor
from esc_models.models.ectg.configuration import DEFAULT_ENCODER, EctgConfig
from esc_models.models.ectg.graph.learning import NoGraphError, learn_graph
from esc_models.models.ectg.knowledge import CauseKnowledge
from esc_models.models.ectg.processing import EctgProcessor
from esc_models.training.arguments import CONCEPT_SCORES
from esc_models.training.recipe import Recipe
from esc_models.training.tiny import TINY, tiny_encoder

logger = logging.getLogger(__name__)


@dataclass
class EctgRecipe(Recipe):
    backbone: str = DEFAULT_ENCODER
    data: str | None = EMPATHETIC_DIALOGUES
    encoder: str = DEFAULT_ENCODER
    reccon: str | None = None
    cause_backbone: str = DEFAULT_BACKBONE
    cause_context_turns: int = 0
    cause_epochs: int = 1
    max_source_length: int = 256
    max_utterances: int = 8
    use_spans: bool = True
    use_graph: bool = True
    use_copy: bool = True
    decoder_layers: int | None = None
    flow_size: int = EctgConfig.flow_size
    utterance_layers: int = EctgConfig.utterance_layers
    concept_layers: int = EctgConfig.concept_layers
    insertion_layers: int = EctgConfig.insertion_layers
    concept_heads: int = EctgConfig.concept_heads
    concept_ffn_dim: int = EctgConfig.concept_ffn_dim
    insertion_embedding_size: int = EctgConfig.insertion_embedding_size
    max_concepts: int = EctgConfig.max_concepts
    stop_threshold: float = EctgConfig.stop_threshold
    leave_own_edges_out: bool = EctgConfig.leave_own_edges_out
    concept_loss_weight: float = EctgConfig.concept_loss_weight
    shuffle_concepts: bool = EctgConfig.shuffle_concepts
    concept_hints: bool = EctgConfig.concept_hints
    given_share: float = EctgConfig.given_share
    hint_trust: float = EctgConfig.hint_trust
    concept_dropout: float = EctgConfig.concept_dropout
    concept_swap: float = EctgConfig.concept_swap
    sampled_softmax: int = EctgConfig.sampled_softmax
    lora_skipped_layers: int = EctgConfig.lora_skipped_layers

    def __post_init__(self) -> None:
        super().__post_init__()
        try:  # now, and not after the stages that take minutes
            EctgConfig(**self.settings_of(EctgConfig))
        except StrictDataclassError as error:
            raise ValueError(str(error.__cause__ or error)) from error

    @property
    def inputs(self) -> list[str | None]:
        return [*super().inputs, self.encoder, self.reccon, self.cause_backbone]

    @property
    def loss_scores(self) -> Sequence[str]:
        return ["perplexity"] * self.use_copy + [*CONCEPT_SCORES] * self.use_graph

    def with_backbones(self, dialogues: Sequence[Dialogue], seed: int) -> Self:
        recipe = super().with_backbones(dialogues, seed)
        if self.encoder != TINY:
            return recipe
        return recipe.changed(encoder=str(tiny_encoder(redacted(dialogues), seed)))

    def checkpoint_settings(self, asked: Collection[str]) -> dict[str, Any]:
        for name in ("reccon", "cause_epochs"):
            if name in asked:
                raise InputError(
                    f"{self.backbone}: fine-tuning keeps its cause extractor; leave out {name}"
                )
        processor = self.inherited
        causes = processor.knowledge.causes
        stored = super().checkpoint_settings(asked) | {
            "encoder": processor.utterance_backbone,
            "use_spans": causes is not None,
            "reccon": None,
        }
        stored["leave_own_edges_out"] &= processor.knows_graph_sources
        if causes:
            stored["emotions"] = causes.emotions.name
            stored["cause_backbone"] = causes.pointer.backbone
            stored["cause_context_turns"] = causes.pointer.context_turns
        return stored

    def open_knowledge(self) -> CauseKnowledge:
        if self.fine_tunes:
            return self.inherited.knowledge
        causes = None
        if self.use_spans:
            emotions = EmotionDetector(self.emotions)
            causes = CauseExtractor.from_reccon(
                self.reccon,
                self.cause_backbone,
                context_turns=self.cause_context_turns,
                epochs=self.cause_epochs,
            )
            causes.emotions = emotions
        return CauseKnowledge(causes, only_causes=not self.use_graph)

    def suit(self, dialogues: Sequence[Dialogue], knowledge: CauseKnowledge) -> CauseKnowledge:
        """A corpus too small to give a graph trains the model that needs none."""
        if knowledge.causes and not (self.use_graph or self.fine_tunes):
            knowledge.causes.corpus_spans(dialogues)  # as a run with the graph found them
        if self.fine_tunes or not (self.use_graph and self.use_copy):
            return knowledge
        try:
            learn_graph(dialogues, knowledge.causes)  # fitting then finds its stages done
        except NoGraphError:
            logger.warning(
                "These dialogues are too few to give a graph, so the model is trained as with "
                "--use_graph false; fine-tuning a checkpoint would keep that one's graph"
            )
            self.use_graph = False
        return replace(knowledge, only_causes=not self.use_graph)

    def new_processor(self, knowledge: CauseKnowledge) -> EctgProcessor:
        if self.fine_tunes:
            return self.inherited
        return self.spec.processor.from_backbone(
            self.backbone,
            causes=knowledge.causes,
            encoder=self.encoder,
            max_source_length=self.max_source_length,
            max_utterances=self.max_utterances,
            use_graph=self.use_graph,
        )

    def model_arguments(self, processor: EctgProcessor) -> dict[str, Any]:
        return {"processor": processor}

    def licenses(self, knowledge: CauseKnowledge) -> tuple[str, ...]:
        is_reccon = knowledge.causes and not self.fine_tunes and self.reccon != EMPATHETIC_SAMPLE
        return ("cc-by-nc-sa-4.0",) * bool(is_reccon)

    def preview(self, train: Sequence[Dialogue], download: bool) -> tuple[Any, list[str]]:
        note = "Concepts are not shown: training learns them. Pass --model for a checkpoint's."
        return self.changed(use_graph=False).new_processor(CauseKnowledge()), [note]

    def callback(self) -> EctgCallback:
        return EctgCallback()

    def describe(self, processor: EctgProcessor) -> dict[str, Any]:
        annotations = "the base model's" if self.fine_tunes else self.reccon or "RECCON"
        rows: dict[str, Any] = {
            "utterance encoder": self.encoder if self.use_graph else "none",
            "cause extractor": self.cause_backbone if self.use_spans else "none",
            "cause annotations": annotations if self.use_spans else "none",
            "emotions": self.emotions if self.use_spans else "none",
            "written by": "the copying decoder" if self.use_copy else "the Insertion Transformer",
            "graph": "none",
        }
        if self.use_graph:
            graph = processor.graph
            rows["graph"] = f"{len(graph)} concepts, {graph.edges.nnz} edges"
            if self.fine_tunes:
                rows["graph"] += ", the base model's"
            rows |= {name.replace("_", " "): value for name, value in graph.statistics.items()}
        return rows
