"""The seeded sample, and how it is dealt to the raters so that no row gives a system away."""

import logging
import random
from collections.abc import Iterator, Sequence

from esc_models.core.errors import InputError
from esc_models.evaluation.rating.cases import Case
from esc_models.evaluation.rating.key import Entry, Key

logger = logging.getLogger(__name__)

MAX_ENTRIES = 200_000

# Without digits and vowels, a code is no number, date, cell address or word to a spreadsheet.
_CODE_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"


def draw(cases: Sequence[Case], study: str, size: int, raters: int, seed: int) -> Key:
    """Every rater gets the same `size` examples of each system or pair of systems."""
    systems = list(cases[0].replies)
    if study == "ab" and len(systems) < 2:
        raise InputError("an A/B study needs two systems or more; for one, use --study ratings")
    groups = [[systems[0], s] for s in systems[1:]] if study == "ab" else [[s] for s in systems]
    picks = _sample(cases, size, random.Random(seed))
    check_size(len(picks) * len(groups) * raters)
    # Were all pairs shown on one turn, the reply that comes again would be the first system's.
    samples = [
        [turns[(turn + (shift if study == "ab" else 0)) % len(turns)] for turns, turn in picks]
        for shift in range(len(groups))
    ]
    warn_of_lower_case(systems, samples[0])
    if study == "ab":
        _warn_of_repeats(groups, samples)
    # Seeded by the content too, so that two studies share no codes even if they share a seed.
    dealer = random.Random(repr((seed, study, raters, samples)))
    for sample in samples:
        dealer.shuffle(sample)
    codes = item_codes(dealer)
    entries: dict[str, Entry] = {}
    for rater in range(1, raters + 1):
        sheet = []
        for group, sample in zip(groups, samples, strict=True):
            for number, case in enumerate(sample):
                # Sides alternate down the sample, and for one example from rater to rater.
                shown = group[::-1] if (number + rater) % 2 else group
                replies = [case.replies[system] for system in shown]
                sheet.append(Entry(rater, case.example, case.dialogue, shown, replies))
        dealer.shuffle(sheet)
        entries |= {next(codes): entry for entry in sheet}
    return Key(study, seed, systems, entries)


def check_size(rows: int) -> None:
    if rows > MAX_ENTRIES:
        raise InputError(
            f"the sheets would have {rows:,} rows in all, and the limit is {MAX_ENTRIES:,}; "
            "lower --sample or --raters"
        )


def _sample(
    cases: Sequence[Case], size: int, chance: random.Random
) -> list[tuple[list[Case], int]]:
    """Each pick is a dialogue's shuffled cases and a place among them."""
    by_dialogue: dict[str, list[Case]] = {}
    for case in cases:
        if any(speaker == "seeker" for speaker, _ in case.messages):
            by_dialogue.setdefault(case.dialogue, []).append(case)
    dialogues = [chance.sample(turns, len(turns)) for turns in by_dialogue.values()]
    chance.shuffle(dialogues)
    available = sum(map(len, dialogues))
    if not available:
        raise InputError("no reply follows a message of the seeker's, so there is nothing to rate")
    if openings := len(cases) - available:
        logger.info("Replies that follow no message of the seeker's are not drawn: %d", openings)
    if size > available:
        logger.warning("--sample is %d, but there are only %d examples to draw", size, available)
    if min(size, available) > len(dialogues):
        logger.warning(
            "There are only %d dialogues, so some give several examples. The sign test takes "
            "examples to be independent; --sample %d would make them so.",
            *(len(dialogues), len(dialogues)),
        )
    picks = ((turns, turn) for turns in dialogues for turn in range(len(turns)))
    return sorted(picks, key=lambda pick: pick[1])[:size]


def warn_of_lower_case(systems: Sequence[str], sample: Sequence[Case]) -> None:
    lower = [s for s in systems if " ".join(case.replies[s] for case in sample).islower()]
    if 0 < len(lower) < len(systems):
        logger.warning(
            "Raters can tell the replies of %s from the others: they have no capital letters.",
            ", ".join(lower),
        )


def _warn_of_repeats(pairs: Sequence[Sequence[str]], samples: Sequence[Sequence[Case]]) -> None:
    rows = [(pair, case) for pair, sample in zip(pairs, samples, strict=True) for case in sample]
    if again := len(rows) - len({case.example for _, case in rows}):
        logger.warning(
            "Raters can tell %s by its reply coming again, in %d of a sheet's %d rows, as "
            "dialogues have too few turns; a study for each opponent would avoid that.",
            *(pairs[0][0], again, len(rows)),
        )
    if same := sum(case.replies[ours] == case.replies[theirs] for (ours, theirs), case in rows):
        logger.warning(
            "Both replies are the same in %d of a sheet's %d rows; their ties will raise kappa.",
            *(same, len(rows)),
        )


def item_codes(chance: random.Random) -> Iterator[str]:
    taken = set()
    while True:
        code = "-".join("".join(chance.choices(_CODE_LETTERS, k=4)) for _ in range(2))
        if code not in taken:
            taken.add(code)
            yield code
