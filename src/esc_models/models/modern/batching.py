"""Padding encoded rows into the arguments of MODERN's `forward`."""

from collections.abc import Mapping, Sequence
from math import inf
from typing import Any

import numpy as np

from esc_models.data.processor import pad_rows
from esc_models.models.modern.losses import IGNORED

# A matrix multiply of a shape met before is faster, so batches come in few lengths.
_LENGTH_STEP = 8
_PACKED_LENGTH_STEP = 32


def collate(
    rows: Sequence[Mapping[str, Any]],
    pad_token_id: int,
    source_limit: int,
    reply_limit: int,
    turn_causal: bool,
) -> dict[str, np.ndarray]:
    packed = "reply_blocks" in rows[0]
    step = _PACKED_LENGTH_STEP if packed else _LENGTH_STEP if len(rows) > 1 else 1

    def padded(name: str, value: int, limit: float, step: int = step) -> np.ndarray:
        return pad_rows([row[name] for row in rows], value, limit, step)

    ids = [row["input_ids"] for row in rows]
    batch = {
        "input_ids": pad_rows(ids, pad_token_id, source_limit, step),
        "attention_mask": pad_rows([[1] * len(row) for row in ids], 0, source_limit, step),
        "segment_ids": padded("segment_ids", 0, source_limit),
    }
    if turn_causal:
        batch["block_ids"] = padded("block_ids", -1, source_limit)
    if packed:
        return batch | {
            "reply_blocks": padded("reply_blocks", -1, inf, step=1),
            "reply_ids": padded("reply_ids", -1, inf),
            "labels": padded("labels", IGNORED, inf),
            "strategy_labels": padded("strategy_labels", IGNORED, inf, step=1),
        }
    if "labels" in rows[0]:
        batch["labels"] = padded("labels", IGNORED, reply_limit)
    if "strategy_labels" in rows[0]:
        batch["strategy_labels"] = np.array([row["strategy_labels"] for row in rows], np.int64)
    return batch
