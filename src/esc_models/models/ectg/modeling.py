"""ECTG: predict the reply's concepts on the graph, then write the reply from them."""

from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import BertConfig, BertModel, GenerationMixin
from transformers.models.bart.modeling_bart import BartDecoder, BartEncoder, shift_tokens_right
from transformers.utils import can_return_tuple

from esc_models.core.decoding import put_first
from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import is_checkpoint
from esc_models.core.format import Hub, Name
from esc_models.core.model import DialogueModel
from esc_models.models.ectg.backbones import backbone_weights, lora_options
from esc_models.models.ectg.configuration import EctgConfig
from esc_models.models.ectg.decoders import generator, unpadded
from esc_models.models.ectg.decoders.concept_decoder import (
    ConceptDecoder,
    Context,
    without_own_edges,
)
from esc_models.models.ectg.decoders.copying import CopyAttention
from esc_models.models.ectg.decoders.hints import Concepts
from esc_models.models.ectg.decoders.insertion import InsertionTransformer
from esc_models.models.ectg.decoders.non_autoregressive import generate_by_insertion
from esc_models.models.ectg.decoders.unpadded import UNPADDED, Layout
from esc_models.models.ectg.forcing import Forced, RewardForced, vertex_numbers
from esc_models.models.ectg.losses import concept_losses
from esc_models.models.ectg.outputs import EctgEncoderOutput, EctgOutput
from esc_models.models.ectg.processing import EctgProcessor

_COPY_SIZE = 128
_MARK_SIZE = 0.1


class EctgForConditionalGeneration(DialogueModel, GenerationMixin):
    """A concept decoder on the emotion cause transition graph, and a generator that copies."""

    config: EctgConfig
    config_class = EctgConfig
    other_backbones: ClassVar = {"utterance_encoder": "utterance_backbone"}
    source_names = (
        *("input_ids", "attention_mask", "utterance_ids", "utterance_numbers"),
        *("context_concepts", "edge_counts", "concept_input_ids", "concepts_given"),
    )
    gold_names = ("labels", "concept_labels", "token_concepts", "in_graph")
    accepts_loss_kwargs = False
    supports_gradient_checkpointing = True
    _supports_sdpa = _supports_attention_backend = True
    _keep_in_fp32_modules_strict: Any = ("counts",)

    def __init__(self, config: EctgConfig) -> None:
        config._attn_implementation = UNPADDED
        super().__init__(config)
        if config.use_graph:
            self.utterance_encoder = _new_bert(config.utterance_encoder)
            self.concept_decoder = ConceptDecoder(config)
            self.insertion = InsertionTransformer(config)
        if config.use_copy:
            bert = config.bert_encoder
            self.encoder = _new_bert(bert) if bert else BartEncoder(config)
            self.decoder = BartDecoder(config)
            self.lm_head = nn.Linear(config.d_model, config.vocab_size, bias=False)
            self.copy_attention = CopyAttention(config.d_model, _COPY_SIZE)
            if config.concept_hints:
                self.chance_marks = nn.Linear(1, config.d_model)
                for weight in self.chance_marks.parameters():
                    nn.init.normal_(weight, std=_MARK_SIZE)
            words = "embeddings.word_embeddings" if bert else "embed_tokens"
            self._tied_weights_keys = dict.fromkeys(
                ("decoder.embed_tokens.weight", "lm_head.weight"), f"encoder.{words}.weight"
            )
        self.generation_config = self.new_generation_config()
        self.post_init()

    @classmethod
    def from_backbone(  # type: ignore[override]
        cls, backbone: Name, processor: EctgProcessor, **settings: Any
    ) -> Self:
        """A model to train on the graph of a fitted `processor`.

        A BERT `backbone` gives the generator its encoder, as in the paper; a BART gives it the
        decoder too. `settings` are fields of `EctgConfig`. An ECTG checkpoint gives all its weights
        and settings, and needs the processor that `from_backbone` made of it.
        """
        is_new = not is_checkpoint(backbone, cls.config_class)
        if is_new:
            settings = processor.model_settings() | settings
        elif not processor.knows_graph_sources:
            settings = {"leave_own_edges_out": False} | settings
        model = super().from_backbone(backbone, **settings)
        processor.check_matches(model.config)
        if is_new and model.config.use_graph and (vectors := processor.graph.vectors) is not None:
            model.concept_decoder.start_from(vectors, processor.vertex_tokens)
        return model

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        utterance_ids: Tensor | None = None,
        utterance_numbers: Tensor | None = None,
        context_concepts: Tensor | None = None,
        edge_counts: Tensor | None = None,
        concept_input_ids: Tensor | None = None,
        concepts_given: Tensor | None = None,
        labels: Tensor | None = None,
        concept_labels: Tensor | None = None,
        token_concepts: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        encoder_outputs: EctgEncoderOutput | None = None,
        cache: Any = None,
        use_cache: bool | None = None,
        in_graph: Tensor | None = None,
        **kwargs: Any,
    ) -> EctgOutput:
        """In training the generator reads noised gold concepts, and otherwise predicted ones.

        Args:
            input_ids, attention_mask: [batch, length], the context for the generator.
            utterance_ids: [utterances, length], each different utterance of the batch once.
            utterance_numbers: [batch, utterances], a context's rows there, the last one first.
            context_concepts: [batch, utterances, concepts], their vertices.
            edge_counts: [batch, concepts, vertices], of the edges from the last utterance's.
            concept_input_ids: [batch, n], tokens of concepts that replace the predicted ones in
                the rows that `concepts_given` marks.
            labels: [batch, reply length], `reply </s>` padded with -100. All else pads with -1.
            concept_labels: [batch, n], the vertices in the reply.
            token_concepts: [batch, reply length], the vertex that each label spells.
            encoder_outputs: The result of `encode`, in place of the source.
            in_graph: [batch], whether the graph was counted from the reply; by default it was.
        """
        if "concepts" in kwargs:
            raise InputError("to force concepts, pass encoder_outputs=encode(..., concepts=...)")
        encoded, terms = encoder_outputs, dict[str, Tensor]()
        if encoded is None:
            edges = self._visible(edge_counts, concept_labels, in_graph)
            context = self._read(utterance_ids, utterance_numbers, context_concepts, edges)
            terms, taught = concept_losses(self, context, concept_labels, labels, token_concepts)
            encoded = self._encode(
                input_ids, attention_mask, context, concept_input_ids, concepts_given, taught
            )
        if labels is None:
            return generator.decode(self, encoded, decoder_input_ids, cache, use_cache, **kwargs)
        return self._scored(encoded, labels, concept_labels, terms)

    def _visible(self, edges: Tensor | None, gold: Tensor | None, in_graph: Tensor | None) -> Any:
        hides = self.training and self.config.leave_own_edges_out and self.config.use_graph
        return without_own_edges(edges, gold, in_graph) if hides else edges

    def _scored(
        self,
        encoded: EctgEncoderOutput,
        labels: Tensor,
        concept_labels: Tensor | None,
        terms: dict[str, Tensor],
    ) -> EctgOutput:
        """The generation loss + L_g + r L_c."""
        config = self.config
        losses, lengths, logits = generator.score(self, encoded, labels)
        if config.use_copy:
            terms["generation_loss"] = losses.sum() / lengths.sum()
        weights = {"concept_loss": config.concept_loss_weight}
        return EctgOutput(
            loss=sum(weights.get(name, 1) * term for name, term in terms.items()),
            logits=logits,
            **terms,
            reply_losses=losses,
            reply_lengths=lengths,
            concept_ids=encoded.concept_ids,
            concept_labels=concept_labels,
        )

    def _read(self, ids: Any, numbers: Any, concepts: Any, edges: Any) -> Context | None:
        """H_cls and hs_n."""
        if not self.config.use_graph:
            return None
        if any(part is None for part in (ids, numbers, concepts, edges)):
            raise InputError("ECTG needs all of the processor's tensors: pass **processor(...)")
        states = unpadded.encode(self.utterance_encoder, ids, Layout(ids >= 0))[:, 0]
        return self.concept_decoder.read(states[numbers], numbers >= 0, concepts, edges)

    def _encode(
        self,
        input_ids: Any,
        attention_mask: Tensor | None,
        context: Context | None,
        forced: Tensor | None,
        given: Tensor | None,
        chosen: Concepts | None = None,
    ) -> EctgEncoderOutput:
        """Predict concepts unless they are `chosen` or `forced`, and read them with the context."""
        config, found = self.config, {}
        heads = input_ids.new_full((len(input_ids), 1), -1)
        tokens = Concepts.sure(heads)
        given = torch.zeros_like(heads[:, 0]).bool() if given is None else given.bool()
        if context and chosen is None:
            wanted = config.max_concepts, config.stop_threshold
            (ids, chances), heads = self.concept_decoder.predict(context, *wanted)
            ids = ids.masked_fill(given[:, None], -1)
            states, _ = self.concept_decoder.states(context, ids)
            found["concept_states"], found["concept_mask"] = context.memory(states, ids)
            chosen = Concepts(ids, (chances * config.hint_trust).clamp(max=1))
        if chosen is not None:
            tokens = self.concept_decoder.spell(chosen)
            tokens = tokens._replace(ids=tokens.ids.masked_fill(given[:, None], -1))
        if forced is not None:
            both = zip(tokens, Concepts.sure(forced), strict=True)
            tokens = Concepts(*(torch.cat(parts, 1) for parts in both))
        if config.use_copy:
            found |= generator.read(self, input_ids, attention_mask, tokens)
        return EctgEncoderOutput(
            **found,
            concept_ids=heads if chosen is None else chosen.ids,
            head_ids=heads,
            given=given,
            concept_input_ids=tokens.ids,
        )

    def encode(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        utterance_ids: Tensor | None = None,
        utterance_numbers: Tensor | None = None,
        context_concepts: Tensor | None = None,
        edge_counts: Tensor | None = None,
        concept_input_ids: Tensor | None = None,
        concepts_given: Tensor | None = None,
        concepts: Forced = None,
        *,
        strategy: Any = None,
        conversation_cache: Any = None,
    ) -> EctgEncoderOutput:
        """Run everything before the decoder; `forward` and `generate` take the result.

        The last two are what the pipeline gives any model. ECTG refuses a strategy, and its
        context is too short to gain from a cache.
        """
        for choice in strategy if isinstance(strategy, list) else [strategy]:
            self.check_strategy(choice)
        if concepts is not None:
            if self.config.use_graph and concepts_given is not None:
                raise InputError("the processor was given concepts already; give them once")
            concept_input_ids, concepts_given = self._spell(concepts, input_ids)
        context = self._read(utterance_ids, utterance_numbers, context_concepts, edge_counts)
        return self._encode(input_ids, attention_mask, context, concept_input_ids, concepts_given)

    def check_strategy(self, strategy: object) -> None:
        if strategy is not None:
            raise InputError("ECTG has no strategies; steer it with concepts")

    @torch.no_grad()
    def generate(
        self,
        inputs: Tensor | None = None,
        *args: Any,
        concepts: Forced = None,
        non_autoregressive: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Predict concepts, then decode as any transformers model does.

        Args:
            concepts: Vertices of the graph to force, or a list with such a list (or None) for
                each row. The processor's `concepts` takes any words.
            non_autoregressive: Write with the Insertion Transformer, as "w/o copy" always does.
                It heeds do_sample, temperature, num_return_sequences and the greatest length.
        """
        source, encoded, options = self._split_arguments(inputs, kwargs)
        if encoded is None:
            encoded = self.encode(
                **source, concepts=concepts, strategy=options.pop("strategy", None)
            )
        elif concepts is not None:
            raise InputError("encoder_outputs already hold concepts; pass them to encode instead")
        if not self.takes_logits_processors(non_autoregressive=non_autoregressive):
            if not self.config.use_graph:
                raise InputError("a model without the graph has no Insertion Transformer")
            defaults = self.generation_config
            return generate_by_insertion(self.insertion, encoded, defaults, *args, **options)
        if self.config.concept_hints and self.config.use_graph and encoded.given.any():
            reward = RewardForced(encoded.concept_input_ids.where(encoded.given[:, None], -1))
            put_first(reward, options)
        inputs = encoded.source_ids.where(encoded.source_ids >= 0, self.config.pad_token_id)
        return self._decode_from(encoded, inputs, *args, **options)

    @torch.no_grad()
    def predict_concepts(
        self,
        utterance_ids: Tensor | None = None,
        utterance_numbers: Tensor | None = None,
        context_concepts: Tensor | None = None,
        edge_counts: Tensor | None = None,
        **_: Tensor,
    ) -> list[list[str]]:
        """Each reply's concepts, from the processor's inputs, without running the generator."""
        context = self._read(utterance_ids, utterance_numbers, context_concepts, edge_counts)
        if context is None:
            raise InputError("a model without the graph predicts no concepts")
        config = self.config
        chosen, _heads = self.concept_decoder.predict(
            context, config.max_concepts, config.stop_threshold
        )
        return [[config.concepts[n] for n in row if n >= 0] for row in chosen.ids.tolist()]

    def explain(self, encoded: EctgEncoderOutput) -> list[dict[str, Any]]:
        """For each reply, the predicted concepts and the edges that led to them."""
        names, rows = self.config.concepts, []
        for given, tails, heads in zip(
            *(encoded[key].tolist() for key in ("given", "concept_ids", "head_ids")), strict=True
        ):
            edges = [(names[h], names[t]) for h, t in zip(heads, tails, strict=True) if t >= 0]
            why = {
                "concepts": [tail for _, tail in edges],
                "transitions": [{"head": head, "tail": tail} for head, tail in edges],
            }
            rows.append({} if given else why)
        return rows

    @torch.no_grad()
    def score_replies(
        self, encoded: EctgEncoderOutput, labels: Tensor, **_: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The replies' summed losses, given the concepts in `encoded`, and their lengths."""
        if not self.config.use_copy:
            return {}, torch.zeros_like(labels[:, 0])
        ids = shift_tokens_right(
            labels, self.config.pad_token_id, self.config.decoder_start_token_id
        )
        log_odds = self(encoder_outputs=encoded, decoder_input_ids=ids, use_cache=False).logits
        losses = nn.functional.nll_loss(log_odds.flatten(0, 1), labels.flatten(), reduction="none")
        return {"perplexity": losses.view_as(labels).sum(1)}, (labels >= 0).sum(1)

    def _spell(self, concepts: Forced, like: Tensor) -> tuple[Tensor, Tensor]:
        rows = vertex_numbers(concepts, self.config.concepts, len(like))
        if not self.config.use_graph:
            raise InputError("this model has no graph; give concepts to the processor instead")
        padded = nn.utils.rnn.pad_sequence([like.new_tensor(row or [-1]) for row in rows], True, -1)
        given = like.new_tensor([row is not None for row in rows])
        return self.concept_decoder.spell(Concepts.sure(padded)).ids, given

    def get_input_embeddings(self) -> nn.Module:
        return self.decoder.embed_tokens if self.config.use_copy else self.insertion.embedding

    def set_input_embeddings(self, value: nn.Embedding) -> None:
        """For `resize_token_embeddings`. The Insertion Transformer's grow with the generator's."""
        config = self.config
        if config.use_copy:
            self.decoder.embed_tokens = value
            self.encoder.set_input_embeddings(value)
        if config.bert_encoder:
            config.bert_encoder["vocab_size"] = len(value.weight)
        if config.use_graph:
            own = self.insertion.embedding if config.use_copy else value
            self.insertion.embedding = self._get_resized_embeddings(own, len(value.weight))

    def takes_logits_processors(self, **options: Any) -> bool:
        """The Insertion Transformer does not."""
        return self.config.use_copy and not options.get("non_autoregressive")

    def lora_options(self, alpha: float) -> dict[str, Any]:
        return lora_options(self.config)

    def _init_weights(self, module: nn.Module) -> None:
        """BERT and BART start their own layers. ECTG's keep the start that torch gives them."""

    def is_own_weight(self, key: str) -> bool:
        is_new_decoder = self.config.bert_encoder and key.startswith("decoder.")
        own = "concept_decoder.", "insertion.", "copy_attention.", "chance_marks."
        is_ours = key.startswith(own)
        return is_ours or bool(is_new_decoder and "embed_tokens" not in key)

    def backbone_weights(self, backbone: Name, hub: Hub) -> dict[str, Tensor]:
        return backbone_weights(backbone, self.config, hub)


def _new_bert(settings: dict[str, Any]) -> BertModel:
    return BertModel(BertConfig(**settings, attn_implementation=UNPADDED), add_pooling_layer=False)
