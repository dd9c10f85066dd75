"""Joining a dialogue's examples into one row, and padding rows into the model's arguments."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from esc_models.data.processor import pad_rows
from esc_models.models.modern.losses import IGNORED

Row = Mapping[str, Any]

TURN_COLUMNS = {"turn_places": -1, "turn_strategies": IGNORED}
"""Each has a number for each of the supporter's turns in a prompt, and this padding."""
PACKED_COLUMNS = {"reply_turns": -1, "reply_ids": -1, "strategy_labels": IGNORED}


def pack(rows: Iterable[Row]) -> Iterator[dict[str, Any]]:
    """Join each run of examples whose prompts hold the prompt and the reply before."""
    run: list[Row] = []
    for row in rows:
        if run and not _continues(run[-1], row):
            yield _joined(run)
            run = []
        run.append(row)
    if run:
        yield _joined(run)


def collate(rows: Sequence[Row], pad_token_id: int) -> dict[str, np.ndarray]:
    """Prompts are padded on the left, so that all replies start in the same column."""
    prompts = [row["input_ids"][::-1] for row in rows]
    batch = {
        "input_ids": pad_rows(prompts, pad_token_id)[:, ::-1].copy(),
        "attention_mask": pad_rows([[1] * len(ids) for ids in prompts], 0)[:, ::-1].copy(),
    }
    is_packed = "reply_turns" in rows[0]
    for name, padding in (TURN_COLUMNS | {"labels": IGNORED} | PACKED_COLUMNS).items():
        if name == "strategy_labels" and name in rows[0] and not is_packed:
            batch[name] = np.array([row[name] for row in rows], np.int64)
        elif name in rows[0]:
            batch[name] = pad_rows([row[name] for row in rows], padding)
    places = batch["turn_places"]
    places += (places >= 0) * (1 - batch["attention_mask"]).sum(1, keepdims=True)
    return batch


def _continues(earlier: Row, later: Row) -> bool:
    both, known = earlier["input_ids"] + earlier["labels"], earlier["turn_strategies"][:-1]
    same_strategies = later["turn_strategies"][: len(known)] == known
    return later["input_ids"][: len(both)] == both and same_strategies


def _joined(run: Sequence[Row]) -> dict[str, Any]:
    return {
        **{key: run[-1][key] for key in ("input_ids", *TURN_COLUMNS)},
        "reply_turns": [len(row["turn_places"]) - 1 for row in run],
        "labels": [label for row in run for label in row["labels"]],
        "reply_ids": [number for number, row in enumerate(run) for _ in row["labels"]],
        "strategy_labels": [row["strategy_labels"] for row in run],
    }
