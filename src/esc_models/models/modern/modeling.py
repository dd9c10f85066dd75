"""MODERN, read top to bottom like the paper's figure 2."""

import copy
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import BartForConditionalGeneration, initialization
from transformers.utils import can_return_tuple

from esc_models.core.errors import InputError
from esc_models.core.format import Name
from esc_models.core.generation import new_generation_config, split_arguments
from esc_models.core.model import WholeModel
from esc_models.core.tokenizer import stored_tokenizer_digest
from esc_models.models.modern import turn_causal
from esc_models.models.modern.attention import TILED
from esc_models.models.modern.backbone import (
    backbone_config,
    backbone_weights,
    carry_over,
    extra_encoders,
    lora_options,
)
from esc_models.models.modern.configuration import ModernConfig
from esc_models.models.modern.conversation_cache import ConversationCache
from esc_models.models.modern.forms import PaperForm, TurnCausalForm
from esc_models.models.modern.losses import (
    IGNORED,
    classification_loss,
    gold_or_predicted,
    losses_by_kind,
    reply_losses,
)
from esc_models.models.modern.memory import MemoryBank, MemoryFusion
from esc_models.models.modern.outputs import ModernEncoderOutput, ModernOutput
from esc_models.models.modern.selection import Source, select
from esc_models.models.modern.steering import Choice, Steering, allowed_strategies, choose
from esc_models.models.modern.strategy import PatternExtractor, StrategyPredictor

_SOURCE = ("input_ids", "attention_mask", "segment_ids", "block_ids", "reply_blocks")
_GOLD = ("labels", "strategy_labels", "reply_ids")


class ModernForConditionalGeneration(WholeModel, BartForConditionalGeneration):
    """BART, with a strategy predictor and a memory of how each strategy is worded."""

    config: ModernConfig
    config_class = ModernConfig
    _keep_in_fp32_modules_strict = ("patterns",)

    def __init__(self, config: ModernConfig) -> None:
        if config.turn_causal:
            config._attn_implementation = TILED
        super().__init__(config)
        self.form = (TurnCausalForm if config.turn_causal else PaperForm)(config)
        # Packed rows differ widely in size, so each takes its share of a step's tokens. The
        # paper's loss is a mean over replies, which the Trainer must scale itself.
        self.accepts_loss_kwargs = config.turn_causal
        self.strategy_predictor = StrategyPredictor(config)
        if config.use_memory:
            self.pattern_extractor = PatternExtractor(config)
            self.memory = MemoryBank(config)
            self.fusion = MemoryFusion(config)
            if config.strategy_embedding:
                self.strategy_embedding = nn.Embedding(config.banks, config.d_model)
        # Patterns and their strategies since the last optimiser step; MemoryCallback sets it.
        self.pending_patterns: list[tuple[Tensor, Tensor]] | None = None
        self._tied_weights_keys = BartForConditionalGeneration._tied_weights_keys | {
            f"{name}.embed_tokens.weight": "model.shared.weight" for name in extra_encoders(config)
        }
        self.generation_config = new_generation_config(
            config, forced_bos_token_id=config.bos_token_id
        )
        self.post_init()

    @classmethod
    def from_backbone(cls, backbone: Name, **settings: Any) -> Self:
        """A model to fine-tune, whose encoders and decoder start from a BART checkpoint.

        `settings` are fields of `ModernConfig`. A MODERN checkpoint as `backbone` gives all its
        weights and settings; of the `strategies`, those that it has keep their banks and rows.
        """
        config = backbone_config(backbone, **settings)
        config.tokenizer_digest = config.tokenizer_digest or stored_tokenizer_digest(backbone)
        return cls._starting_from(backbone, config)

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        segment_ids: Tensor | None = None,
        labels: Tensor | None = None,
        strategy_labels: Tensor | None = None,
        decoder_input_ids: Tensor | None = None,
        encoder_outputs: ModernEncoderOutput | None = None,
        cache: Any = None,
        use_cache: bool | None = None,
        block_ids: Tensor | None = None,
        reply_blocks: Tensor | None = None,
        reply_ids: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: Any,
    ) -> ModernOutput:
        """Training reads the bank of `strategy_labels`; evaluation reads the predicted one.

        Args:
            input_ids, attention_mask, segment_ids: [batch, length], from the processor.
            labels: [batch, reply length], `<s> reply </s>` padded with -100.
            strategy_labels: [batch], -100 where a reply has no strategy.
            encoder_outputs: The result of `encode`, in place of the source.
            block_ids: [batch, length], the turn-causal form's part of the source.
            reply_blocks: [batch, replies], in a packed row the block that each reply follows.
                `strategy_labels` has that shape too, and `labels` holds the replies end to end.
            reply_ids: Whose each of those labels is. -1 pads this and `reply_blocks`.
        """
        if "strategy" in kwargs:
            raise InputError("to force a strategy, pass encoder_outputs=encode(..., strategy=...)")
        if encoder_outputs is None:
            inputs = input_ids, attention_mask, segment_ids, block_ids, reply_blocks
            gold = strategy_labels if self.training else None
            encoder_outputs = self._encode(
                *select(self.config, self.training, *inputs), gold, **kwargs
            )
        if labels is not None and decoder_input_ids is None:
            decoder_input_ids = self._decoder_inputs(labels, reply_ids)
        decoded = self.form.decode(  # equation 11
            self.model,
            decoder_input_ids,
            encoder_outputs,
            reply_ids,
            self._strategy_vectors(encoder_outputs),
            cache=cache,
            use_cache=use_cache if labels is None else False,
            **kwargs,
        )
        outputs = {**decoded, "strategy_ids": encoder_outputs.strategy_ids}
        logits = self.lm_head(outputs.pop("last_hidden_state")) + self.final_logits_bias
        if labels is not None:
            outputs |= self._losses(logits, encoder_outputs, labels, strategy_labels, reply_ids)
            if self.accepts_loss_kwargs and num_items_in_batch is not None:
                outputs["loss"] = outputs["loss"] * (labels != IGNORED).sum() / num_items_in_batch
        return ModernOutput(
            **outputs, logits=logits, strategy_logits=encoder_outputs.strategy_logits
        )

    def _encode(
        self,
        source: Source,
        history: Source,
        gold: Tensor | None,
        allowed: Tensor | None = None,
        cache: ConversationCache | None = None,
        **kwargs: Any,
    ) -> ModernEncoderOutput:
        """Figure 2 up to the decoder: the context, the strategy, and that strategy's memory."""
        wanted = {key: kwargs.get(key) for key in ("output_attentions", "output_hidden_states")}
        context = self.form.read(self.model.encoder, source, cache, **wanted)  # equation 3
        queries = pooled = self.form.pooled_part(context.last_hidden_state, source)
        if self.strategy_predictor.encoder is not None:
            states = self.form.read(self.strategy_predictor.encoder, history, cache)
            pooled = self.form.pooled_part(states.last_hidden_state, history)
        strategy_logits = self.strategy_predictor(*pooled)  # equation 8
        strategy_ids = choose(strategy_logits, self.config.strategy_offsets, allowed)
        if gold is not None:
            strategy_ids = gold_or_predicted(gold, strategy_ids)
        return ModernEncoderOutput(
            last_hidden_state=self._fuse(context.last_hidden_state, queries, strategy_ids),
            attention_mask=self.form.source_mask(source),
            strategy_logits=strategy_logits,
            strategy_ids=strategy_ids,
            queries=queries,
            forced=None if allowed is None else allowed.sum(1) == 1,
            hidden_states=context.hidden_states,
            attentions=context.attentions,
        )

    def _fuse(
        self, context: Tensor, queries: tuple[Tensor, Tensor], strategy_ids: Tensor
    ) -> Tensor:
        """E = [m; H] of equation 11, where m is equation 10."""
        if not self.config.use_memory:
            return context
        m = self.fusion(*queries, *self.memory(strategy_ids))
        return torch.cat([m.unflatten(0, (len(context), -1)).to(context.dtype), context], 1)

    def _strategy_vectors(self, encoded: ModernEncoderOutput) -> Tensor | None:
        if not (self.config.use_memory and self.config.strategy_embedding):
            return None
        vectors = self.strategy_embedding(encoded.strategy_ids)
        if encoded.forced is None:
            return vectors
        away = (vectors - self.strategy_embedding.weight.mean(0)) * encoded.forced[:, None]
        return vectors + (self.config.steering_strength - 1) * away

    def _losses(
        self,
        logits: Tensor,
        encoded: ModernEncoderOutput,
        labels: Tensor,
        gold: Tensor | None,
        reply_ids: Tensor | None,
    ) -> dict[str, Tensor]:
        read = encoded["strategy_ids"]
        gold = torch.full_like(read, IGNORED) if gold is None else gold.flatten()
        losses, lengths = reply_losses(
            logits, labels, self.config.bos_token_id, reply_ids, len(read)
        )
        replies = None if reply_ids is None else (lengths > 0).sum()
        terms = {
            "generation_loss": self.form.generation_loss(losses, lengths),  # equation 12
            "strategy_loss": classification_loss(encoded["strategy_logits"], gold, replies),  # 9
        }
        loss = terms["generation_loss"] + self.config.strategy_loss_weight * terms["strategy_loss"]
        if self.config.use_memory:
            encoder = self.pattern_extractor.encoder or self.model.encoder
            patterns = self.form.patterns(encoder, labels, reply_ids, len(read))  # equation 4
            pattern_logits = self.pattern_extractor(patterns)
            terms["pattern_loss"] = classification_loss(pattern_logits, gold, replies)  # equation 5
            loss = loss + self.config.pattern_loss_weight * terms["pattern_loss"]  # equation 13
            self._hand_over(patterns, gold)
        per_reply = {
            "reply_losses": losses,
            "reply_lengths": lengths,
            "strategy_ids": read,
            "strategy_labels": gold,
        }
        shape = (-1,) if reply_ids is None else (len(labels), -1)
        return {"loss": loss, **terms, **{key: v.view(shape) for key, v in per_reply.items()}}

    def _decoder_inputs(self, labels: Tensor, reply_ids: Tensor | None) -> Tensor:
        if reply_ids is None:
            return self.prepare_decoder_input_ids_from_labels(labels)
        return turn_causal.decoder_inputs(labels, reply_ids, self.config)

    def _hand_over(self, patterns: Tensor, gold: Tensor) -> None:
        """Leave patterns for after the step: written now, a reply could read its own."""
        if not (self.training and torch.is_grad_enabled()):
            return
        if self.pending_patterns is None:
            raise InputError(
                "MODERN's memory would stay empty: give the Trainer callbacks=[MemoryCallback()], "
                "or in your own loop call MemoryCallback().attach(model)"
            )
        self.pending_patterns.append((patterns.detach(), gold))

    def encode(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        segment_ids: Tensor | None = None,
        strategy: Steering = None,
        *,
        block_ids: Tensor | None = None,
        reply_blocks: Tensor | None = None,
        conversation_cache: ConversationCache | None = None,
    ) -> ModernEncoderOutput:
        """Run everything before the decoder; `forward` and `generate` take the result."""
        inputs = input_ids, attention_mask, segment_ids, block_ids, reply_blocks
        source, history = select(self.config, self.training, *inputs)
        allowed = allowed_strategies(strategy, self.config, source.reply_blocks.numel())
        return self._encode(
            source, history, None, input_ids.new_tensor(allowed).bool(), conversation_cache
        )

    def check_strategy(self, strategy: Choice) -> None:
        """Raise what `generate` would for this choice."""
        allowed_strategies(strategy, self.config, 1)

    @torch.no_grad()
    def generate(
        self,
        inputs: Tensor | None = None,
        *args: Any,
        strategy: Steering = None,
        conversation_cache: ConversationCache | None = None,
        **kwargs: Any,
    ) -> Any:
        """Predict a strategy, then decode as any transformers model does.

        Packed rows give a sequence for each place in `reply_blocks`, row by row.

        Args:
            strategy: A name to force, a set to choose from, or a list with one of these (or None)
                for each row.
            conversation_cache: Spares the turn-causal form the blocks that it has encoded before.
        """
        source, encoded, options = split_arguments(inputs, kwargs, _SOURCE, _GOLD)
        if encoded is None:
            encoded = self.encode(
                **source, strategy=strategy, conversation_cache=conversation_cache
            )
        elif strategy is not None:
            raise InputError("encoder_outputs already hold a strategy; pass it to encode instead")
        inputs = source["input_ids"]
        if source["reply_blocks"] is not None:
            # Settings such as encoder_no_repeat_ngram_size read these, and must see no later turn.
            seen = source["block_ids"][:, None] <= source["reply_blocks"][..., None]
            inputs = inputs[:, None].where(seen, self.config.pad_token_id).flatten(0, 1)
        elif inputs is None:
            inputs = torch.full_like(encoded.strategy_ids[:, None], self.config.pad_token_id)
        # Beams and extra sequences expand the encoder's outputs in place.
        return super().generate(inputs, *args, encoder_outputs=copy.copy(encoded), **options)

    def explain(self, encoded: ModernEncoderOutput) -> list[dict[str, Any]]:
        """For each reply, the strategy that was used and the predictor's probabilities."""
        names = self.config.strategies
        if not names:
            return [{"strategy": None, "strategy_scores": {}} for _ in encoded["strategy_ids"]]
        scores = encoded["strategy_logits"].float().softmax(-1).tolist()
        return [
            {"strategy": names[chosen], "strategy_scores": dict(zip(names, row, strict=True))}
            for chosen, row in zip(encoded["strategy_ids"].tolist(), scores, strict=True)
        ]

    @torch.no_grad()
    def score_replies(
        self,
        encoded: ModernEncoderOutput,
        labels: Tensor,
        strategy_labels: Tensor,
        reply_ids: Tensor | None = None,
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The replies' summed losses under each kind of perplexity, and their lengths.

        The kinds read the predicted strategy's bank, the gold one's, or every one, weighted by
        its probability. A reply without a gold strategy counts with the predicted one.
        """
        predicted, logits = encoded["strategy_ids"], encoded["strategy_logits"]
        ids, replies = self._decoder_inputs(labels, reply_ids), len(predicted)

        def score(read: ModernEncoderOutput) -> tuple[Tensor, Tensor]:
            out = self(
                encoder_outputs=read, decoder_input_ids=ids, reply_ids=reply_ids, use_cache=False
            )
            return reply_losses(out.logits, labels, self.config.bos_token_id, reply_ids, replies)

        if not self.config.use_memory:
            losses, lengths = score(encoded)
            return {"perplexity": losses}, lengths
        context = encoded.last_hidden_state[:, replies // len(labels) :]
        by_strategy = []
        for g in range(logits.size(1)):
            chosen = torch.full_like(predicted, g)
            fused = self._fuse(context, encoded["queries"], chosen)
            read: Any = dict(encoded, last_hidden_state=fused, strategy_ids=chosen, forced=None)
            losses, lengths = score(ModernEncoderOutput(**read))
            by_strategy.append(losses)
        stacked = torch.stack(by_strategy, 1)
        return losses_by_kind(stacked, logits, predicted, strategy_labels), lengths

    def lora_options(self, alpha: float) -> dict[str, Any]:
        return lora_options(self.config, alpha)

    def _expand_inputs_for_generation(self, *args: Any, **kwargs: Any) -> tuple[Tensor, Any]:
        """In the turn-causal form, a row's beams share its states and its cached keys."""
        kwargs["is_encoder_decoder"] = not self.config.turn_causal
        return super()._expand_inputs_for_generation(*args, **kwargs)

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, MemoryBank):
            initialization.zeros_(module.patterns)
            initialization.zeros_(module.filled)

    def _backbone_weights(self, backbone: Name) -> dict[str, Tensor]:
        return backbone_weights(backbone, self.config)

    def _carried_over(self, earlier: Self) -> dict[str, Tensor]:
        return carry_over(earlier, self)
