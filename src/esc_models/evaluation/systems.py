"""Systems' stored replies: evaluation folders and prediction files, by name and seed."""

import json
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from pathlib import Path
from typing import Any

from esc_models.data.dialogue import parse_text
from esc_models.data.records import read_records, read_text
from esc_models.data.strategies import parse_strategy
from esc_models.errors import InputError, cause_of
from esc_models.evaluation.signature import describe_references, parse_signature

logger = logging.getLogger(__name__)

Row = dict[str, Any]

MAX_RUNS = 200

_PREDICTIONS, _METRICS = "predictions.jsonl", "metrics.json"


@dataclass(frozen=True, eq=False)
class Run:
    """One seed's replies. `stored` is its metrics.json, if it has one that is about these rows."""

    path: Path
    rows: list[Row] = field(repr=False)
    signature: dict[str, str]
    stored: dict[str, Any] = field(default_factory=dict, repr=False)
    # It has a metrics.json about other rows, which was set aside.
    stale: bool = False


@dataclass(frozen=True, eq=False)
class System:
    name: str
    runs: list[Run]


def read_systems(arguments: Sequence[str]) -> list[System]:
    """Each argument is PATH or NAME=PATH. Those with one NAME are the seeds of one system."""
    if len(arguments) > MAX_RUNS:
        raise InputError(f"{len(arguments):,} systems and seeds; the limit is {MAX_RUNS}")
    named = [_split(argument) for argument in arguments]
    taken = {name for name, _ in named if name}
    made_up = iter(_names([path for name, path in named if not name]))
    systems: dict[str, System] = {}
    for name, path in named:
        name = name or unused_name(next(made_up), taken)
        taken.add(name)
        runs = systems.setdefault(name, System(name, [])).runs
        if any(_file(run.path).resolve() == _file(Path(path)).resolve() for run in runs):
            raise InputError(f"{path}: given twice as a seed of {name}")
        runs.append(_read_run(path))
    return list(systems.values())


def read_predictions(file: str | Path) -> Iterator[tuple[str, Row]]:
    """Each row with its place. Texts and strategies are checked; other keys stay as they are."""
    place = None
    for place, row in read_records(file):
        for key in ("prediction", "reference"):
            if key not in row:
                raise InputError(f'{place}: no "{key}" among the keys {list(row)!r:.100}')
            row[key] = parse_text(row[key], f'{place}, "{key}"')
        for key in ("predicted_strategy", "strategy"):
            if key in row:
                row[key] = parse_strategy(row[key], place)
        yield place, row
    if place is None:
        raise InputError(f"{file}: no predictions to score")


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


def unused_name(name: str, taken: set[str]) -> str:
    candidates = (name, *(f"{name} ({number})" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _references(rows: Sequence[Row]) -> list[str]:
    return [row["reference"] for row in rows]


def _by(key: str, examples: Sequence[Row], rows: Sequence[Row]) -> list[int] | None:
    found = {row[key]: place for place, row in enumerate(rows) if key in row}
    if len(found) < len(rows) or found.keys() != {example.get(key) for example in examples}:
        return None
    return [found[example[key]] for example in examples]


def _split(argument: str) -> tuple[str, str]:
    """The name, which may be empty, and the path. Either may hold an equals sign."""
    signs = [place for place, character in enumerate(argument) if character == "="]
    name, path = "", argument
    if signs and not os.path.exists(argument):
        sign = next((n for n in signs if os.path.exists(argument[n + 1 :])), signs[0])
        name, path = parse_text(argument[:sign], "a system's name"), argument[sign + 1 :]
        if path not in ("", "-") and not os.path.exists(path):
            raise InputError(f"{argument}: no such file or folder, and no {path} either")
    if not path:
        raise InputError(f"{argument!r}: expected PATH or NAME=PATH")
    return name, path


def _names(paths: Sequence[str]) -> list[str]:
    """Each path's last part, or where those are alike, the parts in which the paths differ."""
    wholes = [_parts(path) for path in paths]
    names = []
    for parts in wholes:
        alike = [other for other in wholes if other[-1] == parts[-1]]
        start, end = _shared(alike), _shared([other[::-1] for other in alike])
        names.append(parse_text("/".join(parts[start:-end] or parts[-1:]), "a path") or "system")
    return names


def _shared(paths: Sequence[list[str]]) -> int:
    """How many parts they all start with."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _parts(path: str) -> list[str]:
    if path == "-":
        return ["stdin"]
    whole = Path(os.path.abspath(path))
    if whole.name == _PREDICTIONS:
        whole = whole.parent
    return [*whole.parent.parts, whole.name if os.path.isdir(whole) else whole.stem]


def _file(path: Path) -> Path:
    return path / _PREDICTIONS if path.is_dir() else path


def _read_run(given: str) -> Run:
    path = Path(given)
    if given != "-" and path.is_dir() and not _file(path).exists():
        raise InputError(f"{path}: no {_PREDICTIONS} here; name a folder that `evaluate` wrote")
    placed = read_predictions(given if given == "-" else _file(path))
    rows = [_checked(row, place) for place, row in placed]
    own = describe_references(_references(rows))
    if not (path / _METRICS).is_file():
        return Run(path, rows, own)
    stored = _read_metrics(path / _METRICS)
    if "signature" not in stored:  # another program's
        return Run(path, rows, own)
    signature = parse_signature(stored["signature"], str(path / _METRICS))
    if not own.items() <= signature.items():
        logger.warning("%s is not about the %s beside it: ignored", path / _METRICS, _PREDICTIONS)
        return Run(path, rows, own, stale=True)
    return Run(path, rows, signature, stored)


def _read_metrics(file: Path) -> dict[str, Any]:
    text = read_text(file)
    try:
        stored = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file}: the JSON is malformed or cut off ({cause_of(error)})") from error
    if not isinstance(stored, dict):
        raise InputError(f"{file}: expected a JSON object, found {stored!r:.60}")
    return stored


def _checked(row: Row, place: str) -> Row:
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
    # ECTG without its generator has no kind of loss, and so counts no tokens.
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
