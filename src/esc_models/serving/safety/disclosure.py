"""Keep a model from passing for a person: say that it is none, and leave its own life out."""

from typing import Any

from esc_models.data.strategies import parse_strategy

NOTICE = "Replies are automated. This is a research model, not a counsellor."


def is_self_disclosure(strategy: str | None) -> bool:
    return parse_strategy(strategy, "strategy") == "Self-disclosure"


def without_self_disclosure(model: Any) -> set[str] | None:
    """The model's other strategies, to pass as `strategy=`; None if it can't leave that one out."""
    names = set(model.strategies)
    others = {name for name in names if not is_self_disclosure(name)}
    return others if others and others != names else None
