"""The arguments that every command which runs a model takes."""

import argparse
from typing import Any


def positive(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"expected a whole number above 0, found {text!r}")
    return int(text)


def add_model_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a checkpoint or adapter: folder or Hub name"
    )
    parser.add_argument(
        "--decoding",
        metavar="JSON",
        default="{}",
        help="changes to the model's generation settings, such as '{\"num_beams\": 4}'",
    )
    parser.add_argument("--seed", type=int, default=42, help="for sampling (default: 42)")


def open_model(options: argparse.Namespace) -> tuple[Any, Any]:
    """The model, on an accelerator if there is one, and its processor."""
    import torch
    from transformers import set_seed
    from transformers.utils.logging import disable_progress_bar

    from esc_models.loading import load_pretrained
    from esc_models.pretrained.decoding import set_decoding

    disable_progress_bar()
    model, processor = load_pretrained(options.model)
    model.generation_config.update(num_return_sequences=None, return_dict_in_generate=None)
    set_decoding(model.generation_config, options.decoding)
    set_seed(options.seed % 2**32)
    return model.to(torch.accelerator.current_accelerator(check_available=True) or "cpu"), processor


def open_pipeline(options: argparse.Namespace) -> Any:
    from esc_models.serving.pipeline import TASK, EmotionalSupportPipeline

    model, processor = open_model(options)
    return EmotionalSupportPipeline(model=model, processor=processor, task=TASK)
