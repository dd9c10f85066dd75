"""Decoding settings that come from a recipe or a flag."""

import json

from transformers import GenerationConfig

from esc_models.errors import InputError


def set_decoding(config: GenerationConfig, settings: str) -> None:
    """Change `config` by a JSON object of its fields, such as '{"num_beams": 4}'."""
    try:
        changes = json.loads(settings)
        if not isinstance(changes, dict):
            raise ValueError('expected a JSON object, such as {"num_beams": 4}')
        if unknown := changes.keys() - vars(config).keys():
            raise ValueError(f"GenerationConfig has no setting {min(unknown)!r}")
        for key, value in changes.items():
            setattr(config, key, value)
        config.validate(strict=True)
    except (ValueError, TypeError) as error:
        raise InputError(f"--decoding: {error}") from error
