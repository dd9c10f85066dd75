"""`predictions.jsonl`: each reply with what is needed to score, compare or rate it later."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from esc_models.data.protocols import Example
from esc_models.files import staged

# Whole contexts would make the file grow with the square of a dialogue's length.
CONTEXT_MESSAGES = 12

_ROLES = {"seeker": "user", "supporter": "assistant"}
_KEYS = (
    *("id", "prediction", "reference", "strategy", "predicted_strategy"),
    *("predicted_concepts", "reference_concepts", "losses", "tokens"),
)


def write_predictions(
    path: Path, rows: Sequence[Mapping[str, Any]], examples: Sequence[Example]
) -> None:
    with staged(path) as draft, draft.open("w", encoding="utf-8") as file:
        for row, example in zip(rows, examples, strict=True):
            line = {key: row[key] for key in _KEYS if key in row} | conversation(example)
            print(json.dumps(line), file=file)


def conversation(example: Example) -> dict[str, Any]:
    """The `situation`, and as `context` the latest messages before the reply."""
    latest = example.dialogue.utterances[max(example.start - CONTEXT_MESSAGES, 0) : example.start]
    return {
        "situation": example.dialogue.situation,
        "context": [{"role": _ROLES[u.speaker], "content": u.text} for u in latest],
    }
