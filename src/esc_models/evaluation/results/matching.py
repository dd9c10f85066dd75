"""Which rows of two runs answer the same example."""

from collections import Counter
from collections.abc import Sequence

from esc_models.core.errors import InputError
from esc_models.evaluation.results.systems import Row, Run


def align(runs: Sequence[Run]) -> list[list[Row]]:
    """Each run's rows, in the order of the first run's examples."""
    aligned = []
    for run in runs:
        rows = match_rows(runs[0].rows, run.rows)
        if rows is None:
            raise InputError(
                f"{runs[0].path} and {run.path} do not answer the same examples: "
                + mismatch(runs[0].rows, run.rows)
            )
        aligned.append(rows)
    return aligned


def match_rows(examples: Sequence[Row], rows: Sequence[Row]) -> list[Row] | None:
    """`rows` in the order of `examples`, or None if they cannot be paired."""
    places = match_places(examples, rows)
    return None if places is None else [rows[place] for place in places]


def match_places(examples: Sequence[Row], rows: Sequence[Row]) -> list[int] | None:
    """Where each example stands in `rows`, or None if they cannot be paired one to one.

    Pairs have equal references. They go by id, else by position, else by a unique reference.
    """
    if len(examples) != len(rows):
        return None
    in_order = list(range(len(rows)))
    for places in (_by("id", examples, rows), in_order, _by("reference", examples, rows)):
        if places and [rows[place]["reference"] for place in places] == _references(examples):
            return places
    return None


def mismatch(examples: Sequence[Row], rows: Sequence[Row]) -> str:
    """Why `match_rows` could not pair them."""
    if len(examples) != len(rows):
        return f"{len(examples):,} replies against {len(rows):,}"
    if others := Counter(_references(rows)) - Counter(_references(examples)):
        text = next(iter(others))
        shown = text if len(text) <= 50 else text[:47] + "..."
        return f'{others.total():,} of the references differ, such as "{shown}"'
    return "the references stand in another order, and no ids tell equal ones apart"


def _references(rows: Sequence[Row]) -> list[str]:
    return [row["reference"] for row in rows]


def _by(key: str, examples: Sequence[Row], rows: Sequence[Row]) -> list[int] | None:
    found = {row[key]: place for place, row in enumerate(rows) if key in row}
    if len(found) < len(rows) or found.keys() != {example.get(key) for example in examples}:
        return None
    return [found[example[key]] for example in examples]
