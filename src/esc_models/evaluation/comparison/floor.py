"""The system that needs no model: one fixed reply, and the most frequent strategy."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from esc_models.evaluation.signature import describe_references
from esc_models.evaluation.systems import Row, Run, match_rows

FLOOR_REPLY = (
    "I am sorry to hear that. I think it is a good idea to talk to someone about how you feel."
)


def floor_run(runs: Sequence[Run], reply: str) -> Run:
    """On the first run's examples, with gold strategies from any run that answers them."""
    examples = runs[0].rows
    labelled = (run.rows for run in runs if any(row.get("strategy") for row in run.rows))
    gold = next(filter(None, (match_rows(examples, rows) for rows in labelled)), examples)
    counts = Counter(row["strategy"] for row in gold if row.get("strategy"))
    commonest = max(sorted(counts), key=counts.__getitem__, default=None)
    rows: list[Row] = [
        {key: example[key] for key in ("id", "reference") if key in example}
        | {"prediction": reply, "strategy": row.get("strategy"), "predicted_strategy": commonest}
        for example, row in zip(examples, gold, strict=True)
    ]
    return Run(Path(), rows, describe_references([row["reference"] for row in rows]))
