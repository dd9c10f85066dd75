"""What keeps two runs from being tested against each other."""

from esc_models.core.errors import InputError
from esc_models.evaluation.results.matching import match_rows, mismatch
from esc_models.evaluation.results.systems import Run, System

Differences = dict[str, tuple[str | None, str | None]]


def differences(first: Run, second: Run) -> Differences:
    """The signatures' fields that differ, with both values. Empty if the runs can be paired."""
    ours, theirs = _stated(first), _stated(second)
    # Only `evaluate` knows the protocol, and only its leaving a field out says anything.
    whole = "protocol" in ours and "protocol" in theirs
    found: Differences = {
        key: (ours.get(key), theirs.get(key))
        for key in ours | theirs
        if ours.get(key) != theirs.get(key) and (whole or (key in ours and key in theirs))
    }
    if "references" in found and match_rows(first.rows, second.rows):
        del found["references"]
    return found


def describe(first: Run, second: Run) -> str:
    found = differences(first, second)
    fields = [f"{key} ({a or 'none'} against {b or 'none'})" for key, (a, b) in found.items()]
    unpaired = "references" in found and "examples" not in found
    return ", ".join(fields) + (f"; {mismatch(first.rows, second.rows)}" if unpaired else "")


def representative(system: System) -> Run:
    """The seed whose signature says most, once it is sure that no other contradicts it."""
    fullest = max(system.runs, key=lambda run: len(_stated(run)))
    for run in system.runs:
        if differences(fullest, run):
            raise InputError(
                f"{fullest.path} and {run.path} cannot be seeds of one system, {system.name}: "
                f"they differ in {describe(fullest, run)}; give them a name each"
            )
    return fullest


def _stated(run: Run) -> dict[str, str]:
    return {
        key: value
        for key, value in run.signature.items()
        if value != "unknown" and not key.startswith("bertscore_")
    }
