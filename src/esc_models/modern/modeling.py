"""MODERN, read top to bottom like the paper's figure 2."""

import copy
import warnings
from typing import Any, Self

import torch
from torch import Tensor, nn
from transformers import BartForConditionalGeneration, GenerationConfig, initialization
from transformers.utils import can_return_tuple

from esc_models.errors import InputError
from esc_models.modern.backbone import backbone_config, backbone_weights
from esc_models.modern.configuration import ModernConfig
from esc_models.modern.losses import IGNORED, classification_loss, generation_loss, reply_losses
from esc_models.modern.memory import MemoryBank, MemoryFusion
from esc_models.modern.outputs import ModernEncoderOutput, ModernOutput
from esc_models.modern.source import Segment, keep_tokens
from esc_models.modern.steering import Choice, Steering, allowed_strategies
from esc_models.modern.strategy import PatternExtractor, StrategyPredictor
from esc_models.pretrained.format import Name
from esc_models.pretrained.model import WholeModel


class ModernForConditionalGeneration(WholeModel, BartForConditionalGeneration):
    """BART, with a strategy predictor and a memory of how each strategy is worded."""

    config: ModernConfig
    config_class = ModernConfig
    # The loss is a mean over replies, so the Trainer must scale it for gradient accumulation.
    accepts_loss_kwargs = False
    _keep_in_fp32_modules_strict = ("patterns",)

    def __init__(self, config: ModernConfig) -> None:
        super().__init__(config)
        self.strategy_predictor = StrategyPredictor(config)
        if config.use_memory:
            self.pattern_extractor = PatternExtractor(config)
            self.memory = MemoryBank(config)
            self.fusion = MemoryFusion(config)
        # Patterns and their strategies since the last optimiser step; MemoryCallback sets it.
        self.pending_patterns: list[tuple[Tensor, Tensor]] | None = None
        self._tied_weights_keys = BartForConditionalGeneration._tied_weights_keys | {
            f"{name}.embed_tokens.weight": "model.shared.weight" for name in self._extra_encoders()
        }
        self.generation_config = GenerationConfig(
            bos_token_id=config.bos_token_id,
            eos_token_id=config.eos_token_id,
            pad_token_id=config.pad_token_id,
            decoder_start_token_id=config.decoder_start_token_id,
            forced_bos_token_id=config.bos_token_id,
            max_new_tokens=64,
        )
        self.post_init()

    @classmethod
    def from_backbone(cls, backbone: Name, **settings: Any) -> Self:
        """A model to fine-tune, whose three encoders and decoder start from a BART checkpoint.

        `settings` are fields of `ModernConfig`.
        """
        return cls._on_backbone(backbone, backbone_config(backbone, **settings))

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
        **kwargs: Any,
    ) -> ModernOutput:
        """Training reads the bank of `strategy_labels`; evaluation reads the predicted one.

        Args:
            input_ids, attention_mask, segment_ids: [batch, length], from the processor.
            labels: [batch, reply length], `<s> reply </s>` padded with -100.
            strategy_labels: [batch], -100 where a reply has no strategy.
            encoder_outputs: The result of `encode`, in place of the first three.
        """
        if "strategy" in kwargs:
            raise InputError("to force a strategy, pass encoder_outputs=encode(..., strategy=...)")
        if encoder_outputs is None:
            gold = strategy_labels if self.training else None
            encoder_outputs = self._encode(input_ids, attention_mask, segment_ids, gold, **kwargs)
        if labels is not None and decoder_input_ids is None:
            decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)
        decoded = super().forward(  # equation 11
            encoder_outputs=encoder_outputs,
            attention_mask=encoder_outputs.attention_mask,
            decoder_input_ids=decoder_input_ids,
            cache=cache,
            use_cache=use_cache if labels is None else False,
            return_dict=True,
            **kwargs,
        )
        losses = {}
        if labels is not None:
            losses = self._losses(decoded.logits, encoder_outputs, labels, strategy_labels)
        return ModernOutput(
            **decoded,
            **losses,
            strategy_logits=encoder_outputs.strategy_logits,
            strategy_ids=encoder_outputs.strategy_ids,
        )

    def encode(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        segment_ids: Tensor | None = None,
        strategy: Steering = None,
    ) -> ModernEncoderOutput:
        """Run everything before the decoder; `forward` and `generate` take the result."""
        allowed = allowed_strategies(strategy, self.config, len(input_ids))
        return self._encode(
            input_ids, attention_mask, segment_ids, allowed=input_ids.new_tensor(allowed).bool()
        )

    def check_strategy(self, strategy: Choice) -> None:
        """Raise what `generate` would for this choice."""
        allowed_strategies(strategy, self.config, 1)

    @torch.no_grad()
    def generate(
        self, inputs: Tensor | None = None, *args: Any, strategy: Steering = None, **kwargs: Any
    ) -> Any:
        """Predict a strategy, then decode as any transformers model does.

        Args:
            strategy: A name to force, a set to choose from, or a list with one of these (or None)
                for each row.
        """
        # Seq2SeqTrainer passes every column of a batch, the gold ones included.
        kwargs.pop("labels", None)
        kwargs.pop("strategy_labels", None)
        if kwargs.get("max_length") and not kwargs.get("max_new_tokens"):
            # Otherwise the checkpoint's max_new_tokens would win over the caller.
            kwargs["max_new_tokens"] = kwargs.pop("max_length") - 1
        inputs = kwargs.pop("input_ids", inputs)
        source = inputs, kwargs.pop("attention_mask", None), kwargs.pop("segment_ids", None)
        encoded = kwargs.pop("encoder_outputs", None)
        if encoded is None:
            encoded = self.encode(*source, strategy=strategy)
        elif strategy is not None:
            raise InputError("encoder_outputs already hold a strategy; pass it to encode instead")
        # Beams and extra sequences expand the encoder's outputs in place.
        return super().generate(inputs, *args, encoder_outputs=copy.copy(encoded), **kwargs)

    def explain(self, encoded: ModernEncoderOutput) -> list[dict[str, Any]]:
        """For each row, the strategy that was used and the predictor's probabilities."""
        names = self.config.strategies
        scores = encoded["strategy_logits"].float().softmax(-1).tolist()
        return [
            {"strategy": names[chosen], "strategy_scores": dict(zip(names, row, strict=True))}
            for chosen, row in zip(encoded["strategy_ids"].tolist(), scores, strict=True)
        ]

    @torch.no_grad()
    def score_replies(
        self, encoded: ModernEncoderOutput, labels: Tensor, strategy_labels: Tensor
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The replies' summed losses under each kind of perplexity, and their lengths; all [batch].

        The kinds read the predicted strategy's bank, the gold one's, or every one, weighted by
        its probability. A reply without a gold strategy counts with the predicted one.
        """
        predicted, logits = encoded["strategy_ids"], encoded["strategy_logits"]
        decoder_input_ids = self.prepare_decoder_input_ids_from_labels(labels)

        def score(read: ModernEncoderOutput) -> tuple[Tensor, Tensor]:
            out = self(encoder_outputs=read, decoder_input_ids=decoder_input_ids, use_cache=False)
            return reply_losses(out.logits, labels, self.config.bos_token_id)

        if not self.config.use_memory:
            losses, lengths = score(encoded)
            return {"perplexity": losses}, lengths
        context, mask = encoded.last_hidden_state[:, 1:], encoded["attention_mask"][:, 1:]
        scored = [
            score(ModernEncoderOutput(**self._fuse(context, mask, torch.full_like(predicted, g))))
            for g in range(logits.size(1))
        ]
        by_strategy = torch.stack([losses for losses, _ in scored], 1)
        gold = torch.where(strategy_labels == IGNORED, predicted, strategy_labels)
        return {
            "perplexity": by_strategy.gather(1, predicted[:, None])[:, 0],
            "perplexity_gold_strategy": by_strategy.gather(1, gold[:, None])[:, 0],
            "perplexity_marginal": -(logits.float().log_softmax(1) - by_strategy).logsumexp(1),
        }, scored[0][1]

    def _encode(
        self,
        input_ids: Tensor | None,
        mask: Tensor | None,
        segments: Tensor | None,
        gold: Tensor | None = None,
        allowed: Tensor | None = None,
        **kwargs: Any,
    ) -> ModernEncoderOutput:
        if input_ids is None:
            raise InputError("MODERN needs input_ids, or the encoder_outputs of its encode method")
        source, history = self._split(input_ids, mask, segments)
        wanted = {key: kwargs.get(key) for key in ("output_attentions", "output_hidden_states")}
        context = self.model.encoder(*source, **wanted)  # equation 3
        strategy_logits = self.strategy_predictor(*history)  # equation 8
        candidates = (
            strategy_logits if allowed is None else strategy_logits.where(allowed, -torch.inf)
        )
        strategy_ids = candidates.argmax(-1)
        if gold is not None:
            strategy_ids = torch.where(gold == IGNORED, strategy_ids, gold)
        return ModernEncoderOutput(
            **self._fuse(context.last_hidden_state, source[1], strategy_ids),
            strategy_logits=strategy_logits,
            hidden_states=context.hidden_states,
            attentions=context.attentions,
        )

    def _split(
        self, input_ids: Tensor, mask: Tensor | None, segments: Tensor | None
    ) -> tuple[tuple[Tensor, Tensor], tuple[Tensor, Tensor]]:
        """Ids and mask of [t; I; C] and of I alone, less what the ablations leave out."""
        mask = input_ids != self.config.pad_token_id if mask is None else mask
        if segments is None:
            warnings.warn(
                "Without segment_ids, MODERN takes the situation, emotions and concepts for "
                "dialogue and answers differently; pass all that the processor returns.",
                stacklevel=2,
            )
            segments = torch.full_like(input_ids, Segment.HISTORY)
        keep = mask.bool()
        if not self.config.use_emotions:
            keep = keep & (segments != Segment.EMOTION)
        if not self.config.use_concepts:
            keep = keep & (segments != Segment.CONCEPT)
        in_history = (segments == Segment.HISTORY) | (segments == Segment.EMOTION)
        return keep_tokens(input_ids, keep), keep_tokens(input_ids, keep & in_history)

    def _fuse(self, context: Tensor, mask: Tensor, strategy_ids: Tensor) -> dict[str, Tensor]:
        """E = [m; H] of equation 11 with its mask, where m is equation 10."""
        if self.config.use_memory:
            m = self.fusion(context, mask, *self.memory(strategy_ids))
            context = torch.cat([m[:, None].to(context.dtype), context], 1)
            mask = nn.functional.pad(mask, (1, 0), value=1)
        return {"last_hidden_state": context, "attention_mask": mask, "strategy_ids": strategy_ids}

    def _losses(
        self, logits: Tensor, encoded: ModernEncoderOutput, labels: Tensor, gold: Tensor | None
    ) -> dict[str, Tensor]:
        gold = torch.full_like(labels[:, 0], IGNORED) if gold is None else gold
        losses, lengths = reply_losses(logits, labels, self.config.bos_token_id)
        terms = {
            "generation_loss": generation_loss(losses, lengths),  # equation 12
            "strategy_loss": classification_loss(encoded["strategy_logits"], gold),  # equation 9
        }
        loss = terms["generation_loss"] + self.config.strategy_loss_weight * terms["strategy_loss"]
        if self.config.use_memory:
            in_reply = labels != IGNORED
            reply_ids = labels.where(in_reply, self.config.pad_token_id)
            patterns, pattern_logits = self.pattern_extractor(reply_ids, in_reply)  # equation 4
            terms["pattern_loss"] = classification_loss(pattern_logits, gold)  # equation 5
            loss = loss + self.config.pattern_loss_weight * terms["pattern_loss"]  # equation 13
            self._hand_over(patterns, gold)
        per_reply = {"reply_losses": losses, "reply_lengths": lengths, "strategy_labels": gold}
        return {"loss": loss, **terms, **per_reply}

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

    def _extra_encoders(self) -> list[str]:
        parts = ["strategy_predictor"] + ["pattern_extractor"] * self.config.use_memory
        return [f"{part}.encoder" for part in parts]

    def _init_weights(self, module: nn.Module) -> None:
        super()._init_weights(module)
        if isinstance(module, MemoryBank):
            initialization.zeros_(module.patterns)
            initialization.zeros_(module.filled)

    @classmethod
    def _on_backbone(cls, backbone: Name, config: ModernConfig) -> Self:
        model = cls(config)
        model.load_state_dict(backbone_weights(backbone, model._extra_encoders()), strict=False)
        model.name_or_path = model.config.name_or_path = str(backbone)
        return model.eval()

    def lora_options(self, alpha: float) -> dict[str, Any]:
        new = ["strategy_predictor.head"]
        if self.config.use_memory:
            new += ["pattern_extractor.head", "memory", "fusion"]
        return {
            "target_modules": r".*\.layers\.\d+\.(\w+\.(q|k|v|out)_proj|fc1|fc2)",
            "modules_to_save": new,
            # These two learn from one noisy label a reply, so they take smaller steps.
            "alpha_pattern": {r"(strategy_predictor|pattern_extractor)\..*": alpha / 4},
        }
