"""Predicted concepts against those of the reference, beside a floor."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

Concepts = Sequence[Collection[Any]]


def score_concepts(predicted: Concepts, gold: Concepts, name: str = "concept") -> dict[str, float]:
    """Precision and recall over all replies' concepts together, times 100; 0 if there are none."""
    hits = sum(len({*mine} & {*right}) for mine, right in zip(predicted, gold, strict=True))
    return {
        f"{name}_{score}": 100 * hits / max(sum(len({*row}) for row in rows), 1)
        for score, rows in (("precision", predicted), ("recall", gold))
    }


def score_concept_rows(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """From rows with the predicted concepts, the reference's and the floor's, and `reachable`."""
    gold = [row["reference_concepts"] for row in rows]
    return {
        **score_concepts([row["predicted_concepts"] for row in rows], gold),
        **score_concepts([row["floor_concepts"] for row in rows], gold, "concept_floor"),
        "concept_reachable": 100 * sum(row["reachable"] for row in rows) / len(rows),
    }
