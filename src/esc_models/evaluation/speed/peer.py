"""The same BART in CTranslate2 with int8 weights, if the `bench` extra is installed."""

import logging
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from typing import Any

import torch

from esc_models.evaluation.speed.systems import Row, Systems, stock_inputs

logger = logging.getLogger(__name__)


def ctranslate2_writer(
    systems: Systems, processor: Any, decoding: Mapping[str, Any]
) -> Callable[[Sequence[Row]], None] | None:
    if systems.device.type != "cpu" or not find_spec("ctranslate2"):
        return None
    from ctranslate2 import Translator
    from ctranslate2.converters import TransformersConverter

    backbone = systems.workload.backbone
    try:
        folder = TransformersConverter(backbone).convert(f"{backbone}-int8", quantization="int8")
    except Exception as error:  # its converter reads transformers' internals, which change
        logger.warning("CTranslate2 is left out, as it could not convert BART: %s", error)
        return None
    translator = Translator(folder, intra_threads=torch.get_num_threads())

    def write(rows: Sequence[Row]) -> None:
        sources = stock_inputs(processor, rows)["input_ids"].tolist()
        translator.translate_batch(
            [processor.tokenizer.convert_ids_to_tokens(ids) for ids in sources],
            beam_size=decoding.get("num_beams", 1),
            no_repeat_ngram_size=decoding.get("no_repeat_ngram_size", 0),
            repetition_penalty=decoding.get("repetition_penalty", 1),
            min_decoding_length=decoding["min_new_tokens"],
            max_decoding_length=decoding["max_new_tokens"],
        )

    return write
