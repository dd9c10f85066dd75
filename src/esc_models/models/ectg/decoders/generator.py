"""The generator: it reads the concepts and the context, and writes the reply or copies from them.

Checkpoints keep its layers at the top of the model, so each function takes the model.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, pad

from esc_models.models.ectg.decoders import unpadded
from esc_models.models.ectg.decoders.copying import label_losses, log_mixture
from esc_models.models.ectg.decoders.hints import Concepts
from esc_models.models.ectg.decoders.layers import kept_first
from esc_models.models.ectg.decoders.sampled_softmax import sampled_logits
from esc_models.models.ectg.decoders.unpadded import Layout
from esc_models.models.ectg.outputs import EctgOutput


def read(model: Any, context: Tensor, mask: Tensor | None, concepts: Concepts) -> dict[str, Tensor]:
    """Encode D^c, `<s> concepts </s> context`, into the generator's part of `EctgEncoderOutput`."""
    config, ids = model.config, context if mask is None else context.where(mask > 0, -1)
    listed = pad(concepts.ids, (1, 0), value=config.bos_token_id)
    listed = pad(listed, (0, 1), value=config.eos_token_id)
    if config.concept_hints:  # apart, so that a wrong one leaves the context's states as they are
        marks = model.chance_marks(pad(concepts.chances, (1, 1)).to(model.dtype)[..., None])
        parts = [_encoded(model, listed) + marks, _encoded(model, ids)]
        source, states = torch.cat([listed, ids], 1), torch.cat(parts, 1)
    else:
        source = torch.cat([listed, ids[:, 1:]], 1)
        states = _encoded(model, source)
    real = source >= 0
    places = kept_first(real)[:, : int(real.sum(1).max())]
    states = states.take_along_dim(places[..., None], 1)
    keys = model.copy_attention.key(states)
    return {"last_hidden_state": states, "source_ids": source.gather(1, places), "copy_keys": keys}


def _encoded(model: Any, ids: Tensor) -> Tensor:
    return unpadded.encode(model.encoder, ids, Layout(ids >= 0))


def score(model: Any, encoded: Any, labels: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
    """Each reply's summed loss and its length, and outside training, log P at every place."""
    config = model.config
    if not config.use_copy:
        return torch.zeros_like(labels[:, 0]).float(), torch.zeros_like(labels[:, 0]), None
    reply, source = Layout(labels >= 0), encoded.source_ids
    inputs = pad(labels[:, :-1], (1, 0), value=config.decoder_start_token_id)
    states = unpadded.decode(
        model.decoder, inputs, reply, encoded.last_hidden_state, Layout(source >= 0)
    )
    shares, wanted = _shares(model, encoded, reply.pad(states)), reply.pack(labels)
    if model.training and config.sampled_softmax > 1:
        needed = torch.cat([wanted, source.flatten()])
        logits, columns = sampled_logits(
            states, model.lm_head.weight, needed, config.sampled_softmax
        )
        places = columns[wanted]
    else:
        logits, places = model.lm_head(states), wanted
    written = (-cross_entropy(logits.float(), places, reduction="none")).exp()
    generated, copied = map(reply.pack, shares)
    losses = label_losses(written, generated, copied, source[reply.rows], wanted)
    mixture = None if model.training else log_mixture(reply.pad(logits), *shares, source)
    return reply.pad(losses).sum(1), reply.mask.sum(1), mixture


def decode(
    model: Any, encoded: Any, ids: Tensor | None, cache: Any, use_cache: bool | None, **kwargs: Any
) -> EctgOutput:
    """log P after each of `ids`, as `generate` asks for it."""
    if ids is None or not model.config.use_copy:
        return EctgOutput(concept_ids=encoded.concept_ids)
    decoded = model.decoder(
        ids,
        encoder_hidden_states=encoded.last_hidden_state,
        encoder_attention_mask=encoded.source_ids >= 0,
        cache=cache,
        use_cache=use_cache,
        **{key: kwargs.get(key) for key in ("output_attentions", "output_hidden_states")},
    )
    states = decoded.last_hidden_state
    return EctgOutput(
        logits=log_mixture(
            model.lm_head(states), *_shares(model, encoded, states), encoded.source_ids
        ),
        cache=decoded.cache,
        decoder_hidden_states=decoded.hidden_states,
        concept_ids=encoded.concept_ids,
    )


def _shares(model: Any, encoded: Any, states: Tensor) -> tuple[Tensor, Tensor]:
    """1 - p and p a_t. The start token and the separators cannot be copied."""
    ids, config = encoded.source_ids, model.config
    copyable = (ids >= 0) & (ids != config.bos_token_id) & (ids != config.eos_token_id)
    return model.copy_attention(states, encoded.copy_keys, copyable)
