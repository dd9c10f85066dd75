"""Padding encoded rows into the arguments of ECTG's `forward`."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from esc_models.data.processor import pad_rows
from esc_models.models.ectg.graph.transitions import TransitionGraph

_PADDING = {"concept_input_ids": -1, "labels": -100, "concept_labels": -1, "token_concepts": -1}


def collate(
    rows: Sequence[Mapping[str, Any]], pad_token_id: int, graph: TransitionGraph | None
) -> dict[str, np.ndarray]:
    ids = pad_rows([row["input_ids"] for row in rows], -1)
    batch = {
        "input_ids": np.where(ids >= 0, ids, pad_token_id),
        "attention_mask": (ids >= 0).astype(np.int64),
    }
    if graph is not None:
        distinct: dict[tuple[int, ...], int] = {}
        numbers = [
            [distinct.setdefault(tuple(turn), len(distinct)) for turn in row["utterance_ids"]]
            for row in rows
        ]
        batch["utterance_ids"] = pad_rows(list(distinct), -1)
        batch["utterance_numbers"] = pad_rows(numbers, -1)
        concepts = pad_rows([turn for row in rows for turn in row["context_concepts"]], -1)
        placed = np.full((*batch["utterance_numbers"].shape, concepts.shape[1]), -1)
        placed[batch["utterance_numbers"] >= 0] = concepts
        batch |= {"context_concepts": placed, "edge_counts": graph.edge_counts(placed[:, 0])}
    for name, padding in _PADDING.items():
        if any(name in row for row in rows):
            batch[name] = pad_rows([row.get(name, ()) for row in rows], padding)
    if all("in_graph" in row for row in rows):
        batch["in_graph"] = np.array([row["in_graph"] for row in rows])
    if "concept_input_ids" in batch:
        batch["concepts_given"] = np.array(["concept_input_ids" in row for row in rows])
    return batch
