"""Scores printed for a person to read."""

from collections.abc import Mapping
from typing import Any


def print_scores(scores: Mapping[str, Any]) -> None:
    """One score a line. Nested values, such as a confusion matrix, are left to the JSON."""
    flat = {name: v for name, v in scores.items() if not isinstance(v, Mapping | list | tuple)}
    width = max(map(len, flat), default=0)
    for name, value in flat.items():
        if isinstance(value, float):
            value = f"{value:6.2f}"
        print(f"{name:{width}}  {'unavailable' if value is None else value}")
