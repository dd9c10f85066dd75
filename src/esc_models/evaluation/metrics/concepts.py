"""ECTG's predicted concepts against those of the reference, beside a floor."""

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:  # it imports torch, which comparing stored replies does without
    from esc_models.models.ectg.graph.transitions import TransitionGraph

Concepts = Sequence[Collection[Any]]


def score_concepts(predicted: Concepts, gold: Concepts, name: str = "concept") -> dict[str, float]:
    """Precision and recall over all replies' concepts together, times 100; 0 if there are none."""
    hits = sum(len({*mine} & {*right}) for mine, right in zip(predicted, gold, strict=True))
    return {
        f"{name}_{score}": 100 * hits / max(sum(len({*row}) for row in rows), 1)
        for score, rows in (("precision", predicted), ("recall", gold))
    }


def about_concepts(
    graph: "TransitionGraph", example: Mapping[str, Any], predicted: Sequence[str]
) -> dict[str, Any]:
    """The reference's concepts, and as many as were `predicted` of the commonest tails on offer."""
    heads = np.array(example["context_concepts"][0], dtype=np.int64)
    offered = np.flatnonzero(graph.tail_mask(heads).any(0))
    commonest = offered[np.argsort(-graph.tail_counts[offered], kind="stable")]
    return {
        "reference_concepts": [graph.concepts[vertex] for vertex in example["concept_labels"]],
        "floor_concepts": [graph.concepts[vertex] for vertex in commonest[: len(predicted)]],
        "reachable": bool(np.isin(example["concept_labels"], offered).any()),
    }


def score_concept_rows(rows: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    """From rows with `predicted_concepts` and what `about_concepts` gives."""
    gold = [row["reference_concepts"] for row in rows]
    return {
        **score_concepts([row["predicted_concepts"] for row in rows], gold),
        **score_concepts([row["floor_concepts"] for row in rows], gold, "concept_floor"),
        "concept_reachable": 100 * sum(row["reachable"] for row in rows) / len(rows),
    }
