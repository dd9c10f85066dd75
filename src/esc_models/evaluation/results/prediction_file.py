"""`predictions.jsonl`: each reply with what is needed to score, compare or rate it later."""

import json
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from esc_models.core.errors import InputError
from esc_models.data.dialogue import CHAT_ROLES, parse_text
from esc_models.data.protocols import Example
from esc_models.data.strategies import parse_strategy
from esc_models.evaluation.results.reply_layouts import read_rows

# Whole contexts would make the file grow with the square of a dialogue's length.
CONTEXT_MESSAGES = 12

_KEYS = (
    *("id", "prediction", "reference", "strategy", "predicted_strategy"),
    *("predicted_concepts", "reference_concepts", "losses", "tokens"),
)


def write_predictions(
    path: Path, rows: Sequence[Mapping[str, Any]], examples: Sequence[Example]
) -> None:
    with path.open("w", encoding="utf-8") as file:
        for row, example in zip(rows, examples, strict=True):
            line = {key: row[key] for key in _KEYS if key in row} | conversation(example)
            print(json.dumps(line), file=file)


def conversation(example: Example) -> dict[str, Any]:
    """The `situation`, and as `context` the latest messages before the reply."""
    latest = example.dialogue.utterances[max(example.start - CONTEXT_MESSAGES, 0) : example.start]
    return {
        "situation": example.dialogue.situation,
        "context": [{"role": CHAT_ROLES[u.speaker], "content": u.text} for u in latest],
    }


def read_replies(file: str | Path, references: str | None = None) -> list[dict[str, Any]]:
    """Texts and strategies are checked; other keys stay as they are."""
    return [row for _, row in _placed(file, references)]


def read_predictions(file: str | Path) -> list[dict[str, Any]]:
    """As `read_replies`, with ids, concepts and losses checked too."""
    return [_checked(row, place) for place, row in _placed(file)]


def _placed(
    file: str | Path, references: str | None = None
) -> Iterator[tuple[str, dict[str, Any]]]:
    for place, row in read_rows(file, references):
        for key in ("prediction", "reference"):
            row[key] = parse_text(row[key], f'{place}, "{key}"')
        for key in ("predicted_strategy", "strategy"):
            if key in row:
                row[key] = parse_strategy(row[key], place)
        yield place, row


def _checked(row: dict[str, Any], place: str) -> dict[str, Any]:
    """Check the keys that `score` ignores. One that is null or blank counts as absent."""
    for key in ("id", "dialogue_id", "conv_id"):
        if isinstance(row.get(key), int | float):
            row[key] = str(row[key]).removesuffix(".0")
        if (value := row.pop(key, None)) is not None and (
            text := parse_text(value, f'{place}, "{key}"')
        ):
            row[key] = text
    for key in ("predicted_concepts", "reference_concepts"):
        if (concepts := row.pop(key, None)) is not None:
            if not isinstance(concepts, list) or not all(isinstance(c, str) for c in concepts):
                raise InputError(f'{place}, "{key}": expected a list of texts: {concepts!r:.60}')
            row[key] = concepts
    # A model that gives no likelihoods has no kind of loss, and so counts no tokens.
    if (losses := row.pop("losses", None)) not in (None, {}):
        if not isinstance(losses, dict) or not all(map(_is_loss, losses.values())):
            raise InputError(
                f'{place}, "losses": expected nats by kind, such as {{"perplexity": 41.5}}, '
                f"found {losses!r:.60}"
            )
        tokens: Any = row.get("tokens")
        if type(tokens) not in (int, float) or not 1 <= tokens < 2**32 or tokens % 1:
            raise InputError(f'{place}, "tokens": expected a count above 0, found {tokens!r:.60}')
        row["losses"] = losses
    return row


def _is_loss(value: Any) -> bool:
    # A model that has diverged stores NaN or infinity, and rounding can give just under 0.
    return (type(value) is float and not value < -1e-3) or (
        type(value) is int and 0 <= value < 2**63
    )
