"""The steps in which the paper's form of MODERN and the turn-causal one differ."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import DynamicCache, EncoderDecoderCache
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqModelOutput

from esc_models.core.errors import InputError
from esc_models.models.modern import turn_causal
from esc_models.models.modern.configuration import ModernConfig
from esc_models.models.modern.conversation_cache import ConversationCache
from esc_models.models.modern.losses import IGNORED, generation_loss
from esc_models.models.modern.outputs import ModernEncoderOutput
from esc_models.models.modern.selection import Source
from esc_models.models.modern.strategy import max_pool


class PaperForm:
    """A row is the source of one reply, and all of it attends to all of it."""

    def __init__(self, config: ModernConfig) -> None:
        self.config = config

    def read(
        self, encoder: nn.Module, source: Source, cache: ConversationCache | None, **outputs: Any
    ) -> BaseModelOutput:
        return encoder(source.ids, source.mask, **outputs)

    def pooled_part(self, states: Tensor, source: Source) -> tuple[Tensor, Tensor]:
        """For each reply, the states that equations 8 and 10 pool over, and their mask."""
        return states, source.mask

    def source_mask(self, source: Source) -> Tensor:
        """What the decoder may read of E."""
        return nn.functional.pad(source.mask, (int(self.config.use_memory), 0), value=1)

    def patterns(
        self, encoder: nn.Module, labels: Tensor, reply_ids: Tensor | None, replies: int
    ) -> Tensor:
        """Equation 4, r = MaxPooling(Enc_r(R)), as [replies, hidden]."""
        mask = labels != IGNORED
        ids = labels.where(mask, self.config.pad_token_id)
        return max_pool(encoder(ids, mask).last_hidden_state, mask)

    def decode(
        self,
        bart: Any,
        ids: Tensor | None,
        encoded: ModernEncoderOutput,
        reply_ids: Tensor | None,
        steering: Tensor | None,
        **options: Any,
    ) -> Seq2SeqModelOutput:
        return bart(
            decoder_input_ids=ids,
            encoder_outputs=encoded,
            attention_mask=encoded.attention_mask,
            **options | {"return_dict": True},
        )

    def generation_loss(self, losses: Tensor, lengths: Tensor) -> Tensor:
        return generation_loss(losses, lengths)


class TurnCausalForm(PaperForm):
    """A row is a series of blocks that attend backwards, and may be the source of many replies.

    A reply's newest block has read all before it, so the pooling of equations 8 and 10 keeps to
    that block: over a whole history, the maxima would hardly change from turn to turn.
    """

    def read(
        self, encoder: nn.Module, source: Source, cache: ConversationCache | None, **outputs: Any
    ) -> BaseModelOutput:
        return BaseModelOutput(turn_causal.encode_blocks(encoder, source.ids, source.blocks, cache))

    def pooled_part(self, states: Tensor, source: Source) -> tuple[Tensor, Tensor]:
        return turn_causal.newest_block(states, source.blocks, source.reply_blocks)

    def source_mask(self, source: Source) -> Tensor:
        return turn_causal.cross_attention_bias(source.blocks, source.reply_blocks, self.config)

    def patterns(
        self, encoder: nn.Module, labels: Tensor, reply_ids: Tensor | None, replies: int
    ) -> Tensor:
        reply_ids = torch.where(labels == IGNORED, -1, 0) if reply_ids is None else reply_ids
        ids = labels.where(labels != IGNORED, self.config.pad_token_id)
        states = turn_causal.encode_replies(encoder, ids, reply_ids)
        return turn_causal.pool_replies(states, reply_ids, replies // len(labels))

    def decode(
        self,
        bart: Any,
        ids: Tensor | None,
        encoded: ModernEncoderOutput,
        reply_ids: Tensor | None,
        steering: Tensor | None,
        **options: Any,
    ) -> Seq2SeqModelOutput:
        if ids is None:
            raise InputError("the turn-causal form needs labels or decoder_input_ids")
        cache, source = options.get("cache"), encoded.last_hidden_state
        if cache is not None and cache.is_compileable:
            raise InputError("the turn-causal form has no static cache; leave the default one")
        if cache is None and options.get("use_cache"):
            cache = EncoderDecoderCache(DynamicCache(), DynamicCache())
        if steering is not None:
            steering = steering.unflatten(0, (len(source), -1))
        states = turn_causal.decode(
            bart.decoder, ids, reply_ids, source, encoded["attention_mask"], steering, cache
        )
        return Seq2SeqModelOutput(states, cache=cache, encoder_last_hidden_state=source)

    def generation_loss(self, losses: Tensor, lengths: Tensor) -> Tensor:
        """The mean over all tokens, which is what perplexity measures."""
        return losses.sum() / lengths.sum().clamp(min=1)
