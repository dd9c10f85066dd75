"""What a reader must know of a table. No note starts with a name, which could pass for markup."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from esc_models.evaluation.comparison.columns import HEADINGS, PERPLEXITIES
from esc_models.evaluation.comparison.measuring import Measured
from esc_models.evaluation.comparison.table import Entry
from esc_models.evaluation.comparison.tallies import has_concepts, labelled
from esc_models.evaluation.comparison.uncertainty import least_p
from esc_models.evaluation.results.systems import Row, Run, System

FEW_DIALOGUES = 30

_NEEDS: dict[str, Callable[[Row], bool]] = {
    "name both strategies; its strategy scores cover those": labelled,
    "have losses, so they give no perplexity": lambda row: "losses" in row,
    "have both lists of concepts, so they give no concept scores": has_concepts,
}


def about_method(
    entries: Sequence[Entry], keys: Sequence[str], resamples: int, seed: int
) -> Iterator[str]:
    sizes = {(entry.examples, entry.dialogues): None for entry in entries}
    drawn = " or ".join(
        f"{count_of(dialogues, 'dialogue')} ({count_of(examples, 'reply', 'replies')})"
        if dialogues
        else count_of(examples, "reply", "replies")
        for examples, dialogues in sizes
    )
    jackknife = "; Dist-n's from the jackknife" if {"dist1", "dist2"} & {*keys} else ""
    yield f"95% intervals from {resamples:,} resamples of {drawn}, seed {seed}{jackknife}."
    if any(cell.p_value for entry in entries for cell in entry.scores.values()):
        least = least_p(resamples)
        yield (
            f"p is two-sided and paired against {entries[0].name}; a star marks p below 0.05. It "
            "is not corrected for multiple comparisons, and neither it nor an interval covers "
            f"the variance between training seeds. These resamples give no p below {least:.2g}."
        )
    if seeded := [f"{e.name} ({len(e.paths)})" for e in entries if len(e.paths) > 1]:
        yield (
            f"Mean and standard deviation over seeds: {', '.join(seeded)}. "
            "Intervals and tests are of the mean."
        )
    if names := _names(entries, (entry.dialogues is None for entry in entries)):
        yield (
            f"No dialogue ids for {names}, so single replies were resampled: intervals may be "
            "too narrow, and p too small."
        )
    units = [entry.dialogues or entry.examples for entry in entries]
    if names := _names(entries, (count == 1 for count in units)):
        yield (
            f"One dialogue gives no interval and no test: {names}. An id is read as "
            "dialogue:turn, unless every row has a dialogue_id."
        )
    if names := _names(entries, (1 < count < FEW_DIALOGUES for count in units)):
        yield f"Under {FEW_DIALOGUES} dialogues for {names}: intervals and p are rough."


def about_signatures(signed: Mapping[str, Run]) -> Iterator[str]:
    """How each system's figures were made, so that the table says it wherever it is pasted."""
    alike = defaultdict(list)
    for name, run in signed.items():
        fields = run.signature.items() if run.stored else ()
        alike[", ".join(f"{key}:{value}" for key, value in fields)].append(name)
    for line, names in alike.items():
        who = ", ".join(names) if len(alike) > 1 else "every system"
        if line:
            yield f"Signature of {who}: {line}."
        else:
            yield f"Split and protocol are unknown for {who}; only the references are checked."
    if seen := [name for name, run in signed.items() if _may_be_training_data(run)]:
        yield f"The replies of {', '.join(seen)} may be to training data; evaluate on other data."


def _may_be_training_data(run: Run) -> bool:
    learned = run.stored.get("learned")
    is_cleared = isinstance(learned, dict) and learned.get("left_out")
    return run.signature.get("split") == "train" and not is_cleared


def about_gold(keys: Sequence[str]) -> str:
    return f"the token counts or gold labels differ (only {_headings(keys)})"


def about_untested(baseline: str, reasons: Mapping[str, str]) -> Iterator[str]:
    names = defaultdict(list)
    for name, reason in reasons.items():
        names[reason].append(name)
    for reason, alike in names.items():
        yield f"No test of {baseline} against {', '.join(alike)}: {reason}."


def about_runs(
    systems: Sequence[System], measured: Mapping[Run, Measured], keys: Sequence[str]
) -> Iterator[str]:
    perplexity = bool({*keys} & {*PERPLEXITIES})
    copied = (perplexity and any(measured[run].copied for run in s.runs) for s in systems)
    if names := _names(systems, copied):
        yield f"Perplexity is as stored, with no interval or test, where rows lack losses: {names}."
    for system in systems:
        has = [measured[run].estimates.keys() for run in system.runs]
        if some := [key for key in keys if len({key in own for own in has}) > 1]:
            yield f"Only some seeds of {system.name} have {_headings(some)}."
        for run in system.runs:
            if run.stale or measured[run].outdated:
                unused = "neither its signature nor its figures" if run.stale else "no figure of it"
                yield (
                    f"The metrics.json in {run.path} does not match the predictions beside it; "
                    f"the table uses {unused}."
                )
            for what, has_it in _NEEDS.items():
                if 0 < (count := sum(map(has_it, run.rows))) < len(run.rows):
                    yield f"Only {count:,} of the {len(run.rows):,} rows of {system.name} {what}."


def about_columns(keys: Sequence[str], asked: Sequence[str], floor: Run | None) -> Iterator[str]:
    if missing := [key for key in asked if key not in keys]:
        yield f"Unavailable for every system: {_headings(missing)}."
    if "perplexity_marginal" in keys:
        yield "Marginal PPL sums over strategies; for a plain model it is the perplexity."
    if "cider" in keys:
        yield "CIDEr keeps the idf weights of all references in every resample."
    if floor:
        reply, strategy = floor.rows[0]["prediction"], floor.rows[0]["predicted_strategy"]
        chosen = f", with these examples' most frequent strategy, {strategy}." if strategy else ""
        yield f'The floor always replies "{reply}"{chosen}'


def _names(systems: Sequence[Entry | System], chosen: Iterable[bool]) -> str:
    return ", ".join(system.name for system, yes in zip(systems, chosen, strict=True) if yes)


def _headings(keys: Sequence[str]) -> str:
    return ", ".join(HEADINGS[key] for key in keys)


def count_of(number: int, one: str, many: str = "") -> str:
    return f"{number:,} {one if number == 1 else many or one + 's'}"
