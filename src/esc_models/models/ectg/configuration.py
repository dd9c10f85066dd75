"""ECTG's settings."""

from collections.abc import Mapping
from dataclasses import field, fields
from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import BartConfig, BertConfig, PreTrainedConfig

from esc_models.core.config import VersionedConfig, auto_map, read_config
from esc_models.core.errors import InputError
from esc_models.core.format import Name

DEFAULT_ENCODER = "google-bert/bert-base-uncased"

# Beside a BERT encoder the decoder is new, and has these sizes unless settings give others.
_NEW_DECODER = {"decoder_layers": 6, "decoder_attention_heads": 8, "decoder_ffn_dim": 2048}


@strict
class EctgConfig(VersionedConfig, BartConfig):
    """BART's settings, which describe the generator, and these. The defaults are the paper's.

    Args:
        utterance_tokenizer_digest: As `tokenizer_digest`, for the utterance encoder.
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
        concept_hints: Predict the most telling concepts at once, with the edges' counts as
            evidence. The generator reads them apart from the context, each with its chance.
        given_share: With hints, the share of training rows that read gold concepts as sure ones.
        hint_trust: Outside training, a hint's chance counts this many times.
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
    backbone_types = ("bert", "bart")
    adjustable = (
        *VersionedConfig.adjustable,
        *("max_concepts", "stop_threshold", "leave_own_edges_out", "concept_loss_weight"),
        *("shuffle_concepts", "concept_dropout", "concept_swap", "sampled_softmax"),
        *("lora_skipped_layers", "given_share", "hint_trust"),
    )
    # What is left for the Trainer to gather is a few numbers a reply, which ReplyMetrics reads.
    keys_to_ignore_at_inference = [  # noqa: RUF012
        "logits",
        "cache",
        "generation_loss",
        "insertion_loss",
        "concept_loss",
    ]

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
    concept_hints: bool = False
    given_share: float | int = 0.3
    hint_trust: float | int = 1.0
    concept_dropout: float | int = 0.1
    concept_swap: float | int = 0.1
    sampled_softmax: int = 1
    lora_skipped_layers: int = 0
    use_copy: bool = True
    use_graph: bool = True

    def __post_init__(self, **kwargs: Any) -> None:
        super().__post_init__(**kwargs)
        self.auto_map = auto_map("EctgConfig", "EctgForConditionalGeneration")

    @classmethod
    def _inherited(cls, name: Name, plain: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
        """The two backbones' architectures. One `dropout` holds for all parts."""
        encoder = read_config(settings.get("utterance_backbone", DEFAULT_ENCODER), "bert")
        inherited: dict[str, Any] = {"utterance_encoder": _bert_settings(encoder, settings)}
        if plain.model_type == "bert":
            return (
                inherited
                | _NEW_DECODER
                | {
                    "bert_encoder": _bert_settings(plain, settings),
                    "vocab_size": plain.vocab_size,
                    "d_model": plain.hidden_size,
                    "max_position_embeddings": plain.max_position_embeddings,
                }
            )
        if settings.get("decoder_layers", 0) > plain.decoder_layers:
            raise InputError(
                f"decoder_layers is {settings['decoder_layers']}, and the decoder of {name} "
                f"has only {plain.decoder_layers}"
            )
        return super()._inherited(name, plain, settings) | inherited

    def _adjusted(self, settings: Mapping[str, Any]) -> dict[str, Any]:
        berts = {"utterance_encoder": self.utterance_encoder, "bert_encoder": self.bert_encoder}
        return {
            n: _bert_settings(BertConfig(**bert), settings) for n, bert in berts.items() if bert
        }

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
        for name in ("stop_threshold", "concept_dropout", "concept_swap", "given_share"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be from 0 to 1")
        for name in ("concept_loss_weight", "lora_skipped_layers", "hint_trust"):
            if getattr(self, name) < 0:
                raise ValueError(f"{name} must not be negative")
        if self.utterance_encoder.get("hidden_size", 0) % self.concept_heads:
            raise ValueError("concept_heads must divide the utterance encoder's width")
        if self.encoder_layerdrop or self.decoder_layerdrop:
            raise ValueError("ECTG has no layerdrop; set it to 0")


def _bert_settings(bert: PreTrainedConfig, settings: Mapping[str, Any]) -> dict[str, Any]:
    own = {field.name for field in fields(BertConfig)}
    own -= {field.name for field in fields(PreTrainedConfig)}
    dropouts = {
        "hidden_dropout_prob": "dropout",
        "attention_probs_dropout_prob": "attention_dropout",
    }
    return {name: settings.get(dropouts.get(name, ""), getattr(bert, name)) for name in sorted(own)}
