"""Systems' stored replies: evaluation folders and prediction files, by name and seed."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from esc_models.core.errors import InputError, cause_of
from esc_models.data.formats.records import read_text
from esc_models.evaluation.results.folder import METRICS, PREDICTIONS
from esc_models.evaluation.results.prediction_file import read_predictions
from esc_models.evaluation.results.signature import WORDS, describe_references, parse_signature
from esc_models.evaluation.results.system_names import name_paths, split_argument, unused_name

logger = logging.getLogger(__name__)

Row = dict[str, Any]

MAX_RUNS = 200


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
    named = [split_argument(argument) for argument in arguments]
    taken = {name for name, _ in named if name}
    made_up = iter(name_paths([path for name, path in named if not name]))
    systems: dict[str, System] = {}
    for name, path in named:
        name = name or unused_name(next(made_up), taken)
        taken.add(name)
        runs = systems.setdefault(name, System(name, [])).runs
        if any(_file(run.path).resolve() == _file(Path(path)).resolve() for run in runs):
            raise InputError(f"{path}: given twice as a seed of {name}")
        runs.append(_read_run(path))
    return list(systems.values())


def _file(path: Path) -> Path:
    return path / PREDICTIONS if path.is_dir() else path


def _read_run(given: str) -> Run:
    path = Path(given)
    if given != "-" and path.is_dir() and not _file(path).exists():
        raise InputError(f"{path}: no {PREDICTIONS} here; name a folder that `evaluate` wrote")
    rows = read_predictions(given if given == "-" else _file(path))
    own = describe_references([row["reference"] for row in rows])
    if not (path / METRICS).is_file():
        return Run(path, rows, own)
    stored = _read_metrics(path / METRICS)
    if "signature" not in stored:  # another program's
        return Run(path, rows, own)
    signature = parse_signature(stored["signature"], str(path / METRICS))
    if not own.items() <= signature.items():
        logger.warning("%s is not about the %s beside it: ignored", path / METRICS, PREDICTIONS)
        return Run(path, rows, own, stale=True)
    if signature.get("words", WORDS) != WORDS:  # its texts are scored anew, by today's words
        signature["words"] = WORDS
        stored = {k: v for k, v in stored.items() if "perplexity" in k or not isinstance(v, float)}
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
