"""Published replies, put on our examples so that one set of references scores every system."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from difflib import SequenceMatcher

from esc_models.core.errors import InputError
from esc_models.evaluation.results.matching import match_places
from esc_models.evaluation.results.signature import describe_references
from esc_models.evaluation.results.systems import Row, Run, System

# Of each side's rows. ESConv's `paper` has 93% of `merged`'s, and `merged` 85% of `authors`'.
LEAST_SHARE = 0.95
# Fewer than any published reference is cut at.
LETTERS = 100
# "I won't" and "i will not" are just so alike.
LEAST_LIKENESS = 0.6

Pairs = dict[int, int]
"""For an example's position, that of the row which answers it."""


def align_systems(systems: Sequence[System]) -> tuple[list[System], list[str]]:
    """The systems, and notes on what changed. Runs about other examples stay as they are.

    The references are the first run's, or those of one by `evaluate` that it pairs with.
    """
    names = {run: system.name for system in systems for run in system.runs}
    first = next(iter(names))
    lead = next((run for run in filter(_is_signed, names) if _pair_runs(run, first)), first)
    paired = {run: pairs for run in names if (pairs := _pair_runs(lead, run))}
    shared = sorted(set.intersection(*map(set, paired.values())))
    if not shared:
        raise InputError("these systems have no example that all of them answer")
    aligned, notes = {}, []
    for run, pairs in paired.items():
        rows = [run.rows[pairs[n]] | {"reference": lead.rows[n]["reference"]} for n in shared]
        both = [(run.rows[pairs[n]]["reference"], lead.rows[n]["reference"]) for n in shared]
        if other := sum(own != ours for own, ours in both):
            reworded = sum(_letters(own) != _letters(ours) for own, ours in both)
            notes.append(
                f"The references of {names[lead]} score {names[run]}, whose own are written "
                f"otherwise in {other:,} of {len(rows):,} rows."
                + f" Other words in {reworded:,} can lower its scores."
                * bool(reworded)
            )
        if lost := len(run.rows) - len(rows):
            notes.append(
                f"Left out: {lost:,} of the {len(run.rows):,} replies of {names[run]}, whose "
                "examples not every system answers."
            )
        if other or lost:
            aligned[run] = _with_rows(run, rows)
    return [System(s.name, [aligned.get(run, run) for run in s.runs]) for s in systems], notes


def pair_rows(examples: Sequence[Row], rows: Sequence[Row]) -> Pairs:
    """Pair what is certain, then the like neighbours of pairs (Heckel, 1978).

    Certain are an id or a reference that each side has once. Letter case, spacing, punctuation
    and the end of a long reference do not count.
    """
    ours, theirs = ([_letters(row["reference"]) for row in side] for side in (examples, rows))
    ids = ([row.get("id") for row in side] for side in (examples, rows))
    pairs: Pairs = {}
    taken = set()

    def pair(example: int, row: int) -> bool:
        free = example not in pairs and row not in taken
        inside = 0 <= example < len(ours) and 0 <= row < len(theirs)
        if fits := free and inside and _alike(ours[example], theirs[row]):
            pairs[example] = row
            taken.add(row)
        return fits

    # Others' ids may look like ours and mean something else, so references go first.
    for example, row in (*_once_each(ours, theirs), *_once_each(*ids)):
        pair(example, row)
    for step in (1, -1):
        for example, row in (*pairs.items(), (-1, -1), (len(ours), len(theirs))):
            while pair(example + step, row + step):
                example, row = example + step, row + step
    return pairs


def _pair_runs(lead: Run, run: Run) -> Pairs:
    if places := match_places(lead.rows, run.rows):
        return dict(enumerate(places))
    if _is_signed(run):  # two of our own that differ were cut or tokenised otherwise
        return {}
    pairs = pair_rows(lead.rows, run.rows)
    return pairs if len(pairs) >= LEAST_SHARE * max(len(lead.rows), len(run.rows)) else {}


def _is_signed(run: Run) -> bool:
    return "protocol" in run.signature


def _with_rows(run: Run, rows: list[Row]) -> Run:
    """Its stored figures are of other rows."""
    signature = run.signature | describe_references([row["reference"] for row in rows])
    stored = {key: value for key, value in run.stored.items() if not isinstance(value, float)}
    return replace(run, rows=rows, signature=signature, stored=stored)


def _letters(text: str) -> str:
    # BlenderBot's tokenizer writes __unk__ for what it lacks.
    return re.sub(r"__unk__|[\W_]", "", text.casefold())[:LETTERS]


def _alike(first: str, second: str) -> bool:
    return first == second or SequenceMatcher(None, first, second).ratio() >= LEAST_LIKENESS


def _once_each(ours: Sequence[object], theirs: Sequence[object]) -> Iterator[tuple[int, int]]:
    here, there = Counter(ours), Counter(theirs)
    places = {key: place for place, key in enumerate(theirs)}
    return ((n, places[key]) for n, key in enumerate(ours) if key and here[key] == there[key] == 1)
