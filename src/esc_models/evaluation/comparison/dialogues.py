"""Which replies belong to one dialogue, and so are resampled together."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from esc_models.evaluation.results.matching import match_places
from esc_models.evaluation.results.systems import Row, Run


@dataclass(frozen=True)
class Dialogues:
    """`numbers` has each row's dialogue. If they are not `known`, each reply stands for one."""

    numbers: np.ndarray
    count: int
    known: bool


def find_dialogues(runs: Sequence[Run]) -> dict[Run, Dialogues]:
    """Runs that answer the same examples number their dialogues alike, in any order of rows."""
    groups: dict[Run, dict[Run, list[int]]] = {}
    for run in runs:
        for first, group in groups.items():
            if places := match_places(first.rows, run.rows):
                group[run] = places
                break
        else:
            groups[run] = {run: list(range(len(run.rows)))}
    found = {}
    for first, group in groups.items():
        aligned = [[run.rows[place] for place in places] for run, places in group.items()]
        names = next(_names(aligned), None)
        labels = names or [str(position) for position in range(len(first.rows))]
        numbers = {label: number for number, label in enumerate(sorted(set(labels)))}
        of_example = np.array([numbers[label] for label in labels])
        for run, places in group.items():
            found[run] = Dialogues(of_example[np.argsort(places)], len(numbers), bool(names))
    return found


def _names(aligned: Sequence[list[Row]]) -> Iterator[list[str]]:
    """Every account that these runs give of the examples' dialogues, the most trusted first."""
    for rows in aligned:
        # A dialogue's own name may hold a colon, as EmpatheticDialogues' do.
        names = [row.get("id", "").rpartition(":")[0] for row in rows]
        if all(names):
            yield _stated(rows) or names
    yield from filter(None, map(_stated, aligned))
    for rows in aligned:
        # Ids that repeat are no replies' ids.
        if (names := _column(rows, "id")) and len(set(names)) < len(names):
            yield names


def _stated(rows: Sequence[Row]) -> list[str]:
    return _column(rows, "dialogue_id") or _column(rows, "conv_id")


def _column(rows: Sequence[Row], key: str) -> list[str]:
    return [row[key] for row in rows] if all(key in row for row in rows) else []
