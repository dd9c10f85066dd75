"""What a model does around transformers' `generate`, when it runs its own encoder first."""

from collections.abc import Collection
from typing import Any

from torch import Tensor
from transformers import GenerationConfig


def new_generation_config(config: Any, **settings: Any) -> GenerationConfig:
    """The model's special tokens, and none of the decoding that its backbone ships."""
    return GenerationConfig(
        bos_token_id=config.bos_token_id,
        eos_token_id=config.eos_token_id,
        pad_token_id=config.pad_token_id,
        decoder_start_token_id=config.decoder_start_token_id,
        max_new_tokens=64,
        **settings,
    )


def split_arguments(
    inputs: Tensor | None, arguments: dict[str, Any], source: Collection[str], gold: Collection[str]
) -> tuple[dict[str, Any], Any, dict[str, Any]]:
    """A call of `generate` as the `source` tensors, any `encoder_outputs`, and decoding options."""
    # Seq2SeqTrainer passes every column of a batch, the gold ones included.
    options = {name: value for name, value in arguments.items() if name not in gold}
    options.setdefault("input_ids", inputs)
    if options.get("max_length") and not options.get("max_new_tokens"):
        # Otherwise the checkpoint's max_new_tokens would win over the caller.
        options["max_new_tokens"] = options.pop("max_length") - 1
    tensors = {name: options.pop(name, None) for name in source}
    return tensors, options.pop("encoder_outputs", None), options
