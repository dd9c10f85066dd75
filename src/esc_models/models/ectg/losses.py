"""What ECTG's concept decoder and Insertion Transformer learn from a reply."""

from typing import Any

import torch
from torch import Tensor

from esc_models.models.ectg.decoders.concept_decoder import Context
from esc_models.models.ectg.decoders.hints import Concepts, mixed
from esc_models.models.ectg.decoders.layers import compact


def concept_losses(
    model: Any, context: Context | None, gold: Tensor | None, labels: Tensor | None, spelled: Any
) -> tuple[dict[str, Tensor], Concepts | None]:
    """L_c and L_g, and in training the concepts that the generator is to read."""
    if context is None or gold is None or labels is None:
        return {}, None
    config, decoder = model.config, model.concept_decoder
    if model.training and config.shuffle_concepts:
        gold = gold.gather(1, torch.rand(gold.shape, device=gold.device).argsort(1))
    targets = decoder.targets(context, gold, config.max_concepts)
    concept_loss, states, odds = decoder.learn(context, targets)
    reply = labels.where((labels >= 0) & (labels != config.eos_token_id), -1)
    kept = _kept_tokens(reply, targets, spelled, model.training)
    insertion_loss = model.insertion.loss(reply, kept, *context.memory(states, targets))
    terms = {"concept_loss": concept_loss, "insertion_loss": insertion_loss}
    if not model.training:
        return terms, None
    if decoder.hints is None:
        noised = decoder.noised(targets, odds, config.concept_swap, config.concept_dropout)
        return terms, Concepts.sure(noised)
    hints = decoder.hints(odds[:, 0], config.max_concepts)
    decoder.hints.count(targets)
    return terms, mixed(hints, compact(gold, gold >= 0), config.given_share, config.concept_dropout)


def _kept_tokens(reply: Tensor, targets: Tensor, spelled: Tensor, training: bool) -> Tensor:
    """The concepts' tokens, and a random part of the rest; in scoring, half."""
    if training:
        chances = torch.rand(reply.shape, device=reply.device)
        kept = chances < torch.rand_like(chances[:, :1])
    else:
        kept = torch.arange(reply.size(1), device=reply.device) % 2 == 1
    kept = kept | (spelled[..., None] == targets[:, None]).any(2) & (spelled >= 0)
    return kept & (reply >= 0)
