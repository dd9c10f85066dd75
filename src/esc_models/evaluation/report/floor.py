"""What the headline scores are with no model: `compare`'s floor, and the concepts' own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esc_models.evaluation.comparison.floor import FLOOR_REPLIES, floor_run
from esc_models.evaluation.metrics.strategy import score_strategies
from esc_models.evaluation.metrics.text import score_text
from esc_models.evaluation.results.systems import Row, Run

CONCEPT_FLOOR = "concept_floor_"


@dataclass(frozen=True)
class Floor:
    reply: str
    strategy: str | None
    scores: dict[str, Any]


def score_floor(rows: Sequence[Row], metrics: Mapping[str, Any]) -> Floor:
    """It chooses a strategy only if the model's choices were scored."""
    floor = floor_run([Run(Path(), list(rows), {})], FLOOR_REPLIES).rows
    texts = [row["prediction"] for row in floor], [row["reference"] for row in floor]
    # METEOR would start Java a second time.
    scores: dict[str, Any] = {**score_text(*texts, meteor=False)}
    strategy = floor[0]["predicted_strategy"] if "strategy_accuracy" in metrics else None
    if strategy:
        gold = [row["strategy"] for row in floor if row["strategy"]]
        scores |= score_strategies([strategy] * len(gold), gold)
    for key, value in metrics.items():
        if key.startswith(CONCEPT_FLOOR):
            scores[key.replace(CONCEPT_FLOOR, "concept_")] = value
    return Floor(floor[0]["prediction"], strategy, scores)
