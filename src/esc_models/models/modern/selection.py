"""Which tokens of the source each encoder reads."""

import warnings
from typing import NamedTuple

import torch
from torch import Tensor

from esc_models.core.errors import InputError
from esc_models.models.modern.configuration import ModernConfig
from esc_models.models.modern.source import Segment

# A matrix multiply of a shape met before is faster.
_LENGTH_STEP = 16


class Source(NamedTuple):
    """The first three are [batch, length]. In the paper's form a row is one block.

    `reply_blocks` [batch, replies] has the block that each reply follows. -1 marks padding.
    """

    ids: Tensor
    mask: Tensor
    blocks: Tensor
    reply_blocks: Tensor


def kept_places(keep: Tensor, step: int = _LENGTH_STEP) -> tuple[Tensor, Tensor]:
    """The places where `keep` is true, closed up, and their mask; both [batch, length]."""
    mask, places = keep.long().sort(dim=1, descending=True, stable=True)
    if keep.is_cpu:
        # Elsewhere, asking for the longest row would make the host wait for the device.
        length = -(-int(mask.sum(1).max()) // step) * step
        mask, places = mask[:, :length], places[:, :length]
    return places, mask


def select(
    config: ModernConfig,
    training: bool,
    input_ids: Tensor | None,
    attention_mask: Tensor | None = None,
    segment_ids: Tensor | None = None,
    block_ids: Tensor | None = None,
    reply_blocks: Tensor | None = None,
) -> tuple[Source, Source]:
    """[t; I; C] and I alone, less what the ablations or, in training, the dropouts leave out."""
    if input_ids is None:
        raise InputError("MODERN needs input_ids, or the encoder_outputs of its encode method")
    if config.turn_causal != (block_ids is not None):
        raise InputError(
            f"the model has turn_causal={config.turn_causal} and its inputs are the other form's; "
            "pass all that a processor with the same setting returns"
        )
    if segment_ids is None:
        warnings.warn(
            "Without segment_ids, MODERN takes the situation, emotions and concepts for "
            "dialogue and answers differently; pass all that the processor returns.",
            stacklevel=2,
        )
        segment_ids = torch.full_like(input_ids, Segment.HISTORY)
    keep = input_ids != config.pad_token_id if attention_mask is None else attention_mask.bool()
    for segment, used, dropout in (
        (Segment.EMOTION, config.use_emotions, 0),
        (Segment.CONCEPT, config.use_concepts, config.concept_dropout),
        (Segment.STRATEGY, True, config.strategy_dropout),
    ):
        if not used:
            keep = keep & (segment_ids != segment)
        elif training and dropout:
            stays = torch.rand(len(keep), 1, device=keep.device) >= dropout
            keep = keep & (stays | (segment_ids != segment))
    in_history = (segment_ids != Segment.SITUATION) & (segment_ids != Segment.CONCEPT)
    blocks = torch.zeros_like(input_ids) if block_ids is None else block_ids
    if reply_blocks is None:
        reply_blocks = blocks.where(keep, 0).amax(1, keepdim=True)

    def closed_up(keep: Tensor) -> Source:
        places, mask = kept_places(keep, _LENGTH_STEP * (2 if config.turn_causal else 1))
        kept_blocks = blocks.gather(1, places).where(mask > 0, -1)
        return Source(input_ids.gather(1, places), mask, kept_blocks, reply_blocks)

    return closed_up(keep), closed_up(keep & in_history)
