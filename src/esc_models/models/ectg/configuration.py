"""ECTG's settings."""

from dataclasses import field
from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import BartConfig

from esc_models.core.config import VersionedConfig, auto_map
from esc_models.core.format import FORMAT_VERSION


@strict
class EctgConfig(VersionedConfig, BartConfig):
    """BART's settings, which describe the generator, and these. The defaults are the paper's.

    Args:
        tokenizer_digest, utterance_tokenizer_digest: Of the vocabularies that the generator and
            the utterance encoder read, so that no others are taken for them.
        bert_encoder: The `BertConfig` of the generator's encoder, as a dict; None for BART's.
        utterance_encoder: The same for the encoder of single utterances.
        utterance_backbone: Where that encoder came from, for an adapter to find it again.
        concepts: The graph's vertices, in the order of their numbers.
        concept_tokens: The most tokens that one of them has.
        concept_size: The width of a vertex's vector.
        flow_size: The width of the GRU, and of the graph attention.
        utterance_layers, concept_layers, insertion_layers: The depths of the utterance-level
            Transformer, the concept decoder and the Insertion Transformer. They are as wide as
            the utterance encoder.
        concept_heads, concept_ffn_dim: Those three's attention heads and feed-forward width.
        insertion_embedding_size: The width of the Insertion Transformer's token embeddings.
        max_concepts: The most concepts predicted for a reply.
        stop_threshold: Prediction ends once the stop vertices together are this likely.
        leave_own_edges_out: In training, hide the edges that only a reply's own count keeps.
        concept_loss_weight: r, the weight of L_c.
        shuffle_concepts: Learn a reply's concepts in a random order, so that the first one
            predicted is the likeliest anywhere in the reply.
        concept_dropout: In training, the chance at each of the generator's concepts that it and
            all after it are left out.
        concept_swap: How often a gold concept, or the stop, gives way there to a sampled concept.
        sampled_softmax: Above 1, a training step scores only one in so many of the rarer tokens.
        lora_skipped_layers: The lowest layers of both encoders, which LoRA leaves as they are.
        use_copy: False is "w/o copy": no generator, and the Insertion Transformer writes.
        use_graph: False is "w/o graph": nothing is predicted, and the generator reads the
            context's cause concepts as text.
    """

    model_type = "esc_ectg"
    # What is left for the Trainer to gather is a few numbers a reply, which ReplyMetrics reads.
    keys_to_ignore_at_inference = [  # noqa: RUF012
        "logits",
        "cache",
        "generation_loss",
        "insertion_loss",
        "concept_loss",
    ]

    format_version: int = FORMAT_VERSION
    tokenizer_digest: str | None = None
    utterance_tokenizer_digest: str | None = None
    is_encoder_decoder: bool = True  # the first base class's False would win over BART's
    bert_encoder: dict[str, Any] | None = None
    utterance_encoder: dict[str, Any] = field(default_factory=dict)
    utterance_backbone: str = ""
    concepts: list[str] = field(default_factory=list)
    concept_tokens: int = 1
    concept_size: int = 128
    flow_size: int = 768
    utterance_layers: int = 3
    concept_layers: int = 2
    insertion_layers: int = 6
    concept_heads: int = 8
    concept_ffn_dim: int = 2048
    insertion_embedding_size: int = 768
    max_concepts: int = 5
    stop_threshold: float | int = 0.5
    leave_own_edges_out: bool = True
    concept_loss_weight: float | int = 1.0
    shuffle_concepts: bool = False
    concept_dropout: float | int = 0.1
    concept_swap: float | int = 0.1
    sampled_softmax: int = 1
    lora_skipped_layers: int = 0
    use_copy: bool = True
    use_graph: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.auto_map = auto_map("EctgConfig", "EctgForConditionalGeneration")

    def validate_ectg(self) -> None:
        if not (self.use_copy or self.use_graph):
            raise ValueError(
                "with neither use_copy nor use_graph, nothing is left to write replies"
            )
        for name in (
            "decoder_layers",
            "concept_size",
            "flow_size",
            "utterance_layers",
            "concept_layers",
            "insertion_layers",
            "concept_heads",
            "concept_ffn_dim",
            "insertion_embedding_size",
            "max_concepts",
            "sampled_softmax",
        ):
            if getattr(self, name) < 1:
                raise ValueError(f"{name} must be at least 1")
        for name in ("stop_threshold", "concept_dropout", "concept_swap"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be from 0 to 1")
        if min(self.concept_loss_weight, self.lora_skipped_layers) < 0:
            raise ValueError("concept_loss_weight and lora_skipped_layers must not be negative")
        if self.utterance_encoder.get("hidden_size", 0) % self.concept_heads:
            raise ValueError("concept_heads must divide the utterance encoder's width")
        if self.encoder_layerdrop or self.decoder_layerdrop:
            raise ValueError("ECTG has no layerdrop; set it to 0")
