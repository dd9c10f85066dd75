"""What the graph alone says of a reply's concepts, with no model."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from esc_models.models.ectg.graph.transitions import TransitionGraph


def about_concepts(
    graph: TransitionGraph, example: Mapping[str, Any], predicted: Sequence[str]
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
