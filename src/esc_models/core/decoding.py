"""Decoding settings that come from a recipe or a flag."""

import json
from math import inf
from typing import Any

from transformers import (
    GenerationConfig,
    LogitsProcessor,
    LogitsProcessorList,
    PreTrainedTokenizerBase,
)

from esc_models.core.errors import InputError

# Each setting's type and range: transformers checks few of them before it decodes.
_BEAMS = {"early_stopping": (bool, 0, 1), "length_penalty": (float, -10, 10)}
_SAMPLING = {
    "temperature": (float, 0.01, inf),
    "top_k": (int, 0, inf),
    "top_p": (float, 0, 1),
    "min_p": (float, 0, 1),
}
_SETTINGS = {
    "num_beams": (int, 1, 64),
    "do_sample": (bool, 0, 1),
    "min_new_tokens": (int, 0, 512),
    "max_new_tokens": (int, 2, 512),
    "repetition_penalty": (float, 0.01, inf),
    "no_repeat_ngram_size": (int, 0, inf),
    "encoder_no_repeat_ngram_size": (int, 0, inf),
    # Ours, for the pipeline: the latest replies whose first two words a reply must not share.
    "fresh_openings": (int, 0, 64),
    # And whether a reply may open with cheer only after a glad message.
    "cautious_cheer": (bool, 0, 1),
    **_BEAMS,
    **_SAMPLING,
}
_PHRASE_BIAS = "phrase_bias"
# `generate` passes these over.
PIPELINE_SETTINGS = "fresh_openings", "cautious_cheer"


def set_decoding(
    config: GenerationConfig,
    settings: str,
    tokenizer: PreTrainedTokenizerBase | None = None,
    place: str = "--decoding",
) -> None:
    """Change `config` by a JSON object of its fields, such as '{"num_beams": 4}'.

    `phrase_bias` is `sequence_bias` in words. Without a tokenizer it is only checked.
    """
    try:
        changes = json.loads(settings)
        if not isinstance(changes, dict):
            raise ValueError('expected a JSON object, such as {"num_beams": 4}')
        if _PHRASE_BIAS in changes:
            biases = _checked_biases(changes.pop(_PHRASE_BIAS))
            if tokenizer is not None:
                config.sequence_bias = [
                    [tokenizer.encode(f" {phrase.strip()}", add_special_tokens=False), bias]
                    for phrase, bias in biases.items()
                ] or None
        for name, value in changes.items():
            setattr(config, name, _checked(name, value))
        for group, in_use in ((_BEAMS, (config.num_beams or 1) > 1), (_SAMPLING, config.do_sample)):
            for name in () if in_use else group.keys() - changes.keys():
                setattr(config, name, None)
        config.validate(strict=True)
    except ValueError as error:
        raise InputError(f"{place}: {error}") from error


def put_first(processor: LogitsProcessor, options: dict[str, Any]) -> None:
    """Before the caller's own in `generate`'s options, whose last may draw the token."""
    others = options.get("logits_processor") or ()
    options["logits_processor"] = LogitsProcessorList([processor, *others])


def _checked_biases(biases: object) -> dict[str, float]:
    if not isinstance(biases, dict) or not all(
        phrase.strip() and type(bias) in (int, float) and abs(bias) <= 100
        for phrase, bias in biases.items()
    ):
        raise ValueError(
            f'{_PHRASE_BIAS} must give each phrase a number from -100 to 100: {{"sorry to": -3}}'
        )
    return {phrase: float(bias) for phrase, bias in biases.items()}


def _checked(name: str, value: object) -> object:
    if name not in _SETTINGS:
        raise ValueError(f"no setting {name!r}; there are {', '.join(_SETTINGS)}, {_PHRASE_BIAS}")
    kind, least, most = _SETTINGS[name]
    if kind is float and type(value) is int:
        value = float(value)
    if not isinstance(value, int | float) or type(value) is not kind or not least <= value <= most:
        wanted = "true or false" if kind is bool else f"{kind.__name__} from {least} to {most}"
        raise ValueError(f"{name} must be {wanted}, not {value!r:.60}")
    return value
