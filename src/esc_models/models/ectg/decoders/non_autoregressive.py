"""`generate` for the Insertion Transformer."""

import copy
import warnings
from typing import Any

from torch.nn.functional import pad
from transformers import GenerationConfig
from transformers.generation import GenerateEncoderDecoderOutput

from esc_models.core.errors import InputError
from esc_models.models.ectg.decoders.insertion import InsertionTransformer


def generate_by_insertion(
    writer: InsertionTransformer,
    encoded: Any,
    defaults: GenerationConfig,
    generation_config: GenerationConfig | None = None,
    streamer: Any = None,
    synced_gpus: bool | None = None,
    **options: Any,
) -> Any:
    """Grow replies around the concepts' tokens; framed and padded as the generator's are.

    A streamer gets the whole reply at the end, since it is not written from left to right.
    """
    settings, config = copy.deepcopy(generation_config or defaults), writer.config
    if unknown := settings.update(**options):
        raise InputError(f"the Insertion Transformer has no use for {min(unknown)!r}")
    if settings.num_beams not in (None, 1, defaults.num_beams):  # a checkpoint's are no request
        warnings.warn("the Insertion Transformer has no beams; num_beams is ignored", stacklevel=2)
    canvas, memory, readable = (
        encoded[key].repeat_interleave(settings.num_return_sequences or 1, 0)
        for key in ("concept_input_ids", "concept_states", "concept_mask")
    )
    temperature = (settings.temperature or 1.0) if settings.do_sample else 0
    limit = (settings.max_new_tokens or (settings.max_length or 65) - 1) - 1
    ids = pad(writer.write(canvas, memory, readable, limit, temperature), (0, 1), value=-1)
    ids.scatter_(1, (ids >= 0).sum(1, keepdim=True), config.eos_token_id)
    ids = pad(ids, (1, 0), value=config.decoder_start_token_id)
    ids = ids.where(ids >= 0, config.pad_token_id)
    if streamer is not None:
        streamer.put(ids[:, :1].cpu())
        for column in ids[:, 1:].cpu().T:
            streamer.put(column)
        streamer.end()
    return GenerateEncoderDecoderOutput(sequences=ids) if settings.return_dict_in_generate else ids
