"""How a reply's strategy is chosen, and what a caller may ask of it."""

from collections.abc import Collection, Sequence, Set

import torch
from torch import Tensor

from esc_models.core.errors import InputError
from esc_models.data.requests import for_each
from esc_models.data.strategies import find_strategy
from esc_models.models.modern.configuration import MemoryConfig

Choice = str | Set[str] | None
"""A name forces that strategy, a set limits the prediction to its members, None leaves it free."""

Steering = Choice | Sequence[Choice]
"""One choice for all rows, or a list with one for each."""


def allowed_strategies(steering: Steering, config: MemoryConfig, rows: int) -> list[list[bool]]:
    """For each row, which of the model's strategies it may use."""
    choices, names = for_each(steering, "strategy", rows), config.strategies
    if any(choice is not None for choice in choices):
        if not config.use_memory:
            raise InputError("this model has no memory, so a strategy cannot steer its reply")
        if not names:
            raise InputError("this model's training data named no strategy, so none can steer it")
    if not names:
        return [[True] for _ in choices]
    return [[name in chosen for name in names] for chosen in (_resolve(c, names) for c in choices)]


def choose(logits: Tensor, offsets: Sequence[float] | None, allowed: Tensor | None) -> Tensor:
    """[replies, strategies] -> [replies], the best allowed strategy once `offsets` are added."""
    scores = logits.float()
    if offsets is not None:
        scores = scores + scores.new_tensor(offsets)
    return (scores if allowed is None else scores.where(allowed, -torch.inf)).argmax(-1)


def _resolve(choice: object, names: Sequence[str]) -> Collection[str]:
    if choice is None:
        return names
    if not isinstance(choice, Set):
        return {_known(choice, names)}
    if not choice:
        raise InputError("the set of strategies to choose from is empty")
    return {_known(name, names) for name in choice}


def _known(name: object, names: Sequence[str]) -> str:
    if isinstance(name, str) and (place := find_strategy(name, names)) is not None:
        return names[place]
    raise InputError(f"unknown strategy {name!r:.60}; this model has: {', '.join(names)}")
