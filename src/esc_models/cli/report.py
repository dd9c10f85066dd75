"""Scores printed for a person to read."""

from collections.abc import Mapping
from typing import Any

from esc_models.core.columns import in_columns


def print_scores(scores: Mapping[str, Any]) -> None:
    """One score a line. Nested values, such as a confusion matrix, are left to the JSON."""
    flat = {name: v for name, v in scores.items() if not isinstance(v, Mapping | list | tuple)}
    print(in_columns([name, _shown(value)] for name, value in flat.items()))


def _shown(value: object) -> str:
    if value is None:
        return "unavailable"
    return f"{value:6.2f}" if isinstance(value, float) else str(value)
