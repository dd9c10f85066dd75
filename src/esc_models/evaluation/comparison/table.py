"""The result of a comparison. Its fields are the keys of the JSON."""

from dataclasses import dataclass

from esc_models.evaluation.comparison.differences import Differences

Interval = tuple[float, float]


@dataclass(frozen=True)
class Cell:
    """`value` is the mean of `seeds`. The last three are None where nothing was tested."""

    value: float
    interval: Interval | None
    seeds: list[float]
    sd: float | None
    difference: float | None
    difference_interval: Interval | None
    p_value: float | None


@dataclass(frozen=True)
class Entry:
    """One system. `differences` has the baseline's value of a signature's field, then its own."""

    name: str
    paths: list[str]
    examples: int
    dialogues: int | None
    signature: dict[str, str]
    differences: Differences
    scores: dict[str, Cell]


@dataclass(frozen=True)
class Table:
    baseline: str
    resamples: int
    seed: int
    metrics: list[str]
    systems: list[Entry]
    notes: list[str]
