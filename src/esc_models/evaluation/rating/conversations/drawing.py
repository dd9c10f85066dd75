"""The seeded sample of seekers, and the order in which each rater reads their conversations."""

import logging
import math
import random
from collections.abc import Iterator, Sequence
from itertools import combinations
from string import ascii_uppercase

from esc_models.core.errors import InputError
from esc_models.evaluation.rating.cases import Case
from esc_models.evaluation.rating.drawing import check_size, item_codes, warn_of_lower_case
from esc_models.evaluation.rating.key import Entry, Key
from esc_models.evaluation.rating.studies import CONVERSATIONS

logger = logging.getLogger(__name__)


def draw_seekers(cases: Sequence[Case], size: int, raters: int, seed: int) -> Key:
    """Every rater gets all systems' conversations with the same `size` seekers."""
    systems = list(cases[0].replies)
    if len(systems) > len(ascii_uppercase):
        raise InputError(f"{len(systems):,} systems; the limit is 26, a letter for each")
    seekers = _sample(cases, size, random.Random(seed))
    turns = [case for seeker in seekers for case in seeker]
    check_size(raters * (len(turns) * len(systems) + len(seekers) * math.comb(len(systems), 2)))
    warn_of_lower_case(systems, turns)
    # Seeded by the content too, so that two studies share no codes even if they share a seed.
    dealer = random.Random(repr((seed, CONVERSATIONS, raters, seekers)))
    orders, codes = _orders(systems, len(seekers), dealer), item_codes(dealer)
    entries: dict[str, Entry] = {}
    for rater in range(1, raters + 1):
        for seeker, order in dealer.sample([*zip(seekers, orders, strict=True)], len(seekers)):
            entries |= {next(codes): row for row in _rows(rater, seeker, _rotated(order, rater))}
    return Key(CONVERSATIONS, seed, systems, entries)


def _sample(cases: Sequence[Case], size: int, chance: random.Random) -> list[list[Case]]:
    """Each seeker's turns."""
    seekers: dict[str, list[Case]] = {}
    for case in cases:
        seekers.setdefault(case.dialogue, []).append(case)
    if size < len(seekers):
        logger.info("Drawing %d of %d seekers, as --sample says", size, len(seekers))
    return [seekers[seeker] for seeker in chance.sample(sorted(seekers), min(size, len(seekers)))]


def _orders(systems: list[str], count: int, chance: random.Random) -> list[list[str]]:
    """Random ones, in which each system has each place as often as `count` allows."""
    orders: list[list[str]] = []
    while len(orders) < count:
        order = chance.sample(systems, len(systems))
        orders += [_rotated(order, steps) for steps in range(len(order))]
    return orders[:count]


def _rotated(order: list[str], steps: int) -> list[str]:
    steps %= len(order)
    return order[steps:] + order[:steps]


def _rows(rater: int, turns: Sequence[Case], order: Sequence[str]) -> Iterator[Entry]:
    seeker, lettered = turns[0].dialogue, list(zip(ascii_uppercase, order, strict=False))
    for letter, system in lettered:
        for turn, case in enumerate(turns, 1):
            [(_, message)], reply = case.messages, case.replies[system]
            yield Entry(rater, case.example, seeker, [system], [reply], letter, turn, message)
    # Asking only about the first system's pairs would show which it is.
    for (left, one), (right, other) in combinations(lettered, 2):
        yield Entry(rater, seeker, seeker, [one, other], [], left + right)
