"""What the marks and preferences say about the systems and the raters, as one JSON object."""

from collections.abc import Iterable, Mapping
from itertools import combinations
from statistics import fmean
from typing import Any

from esc_models.evaluation.rating.key import Key
from esc_models.evaluation.rating.reading import Answers
from esc_models.evaluation.rating.results import Items, count_answers, count_outcomes
from esc_models.evaluation.rating.statistics import agreement_share, fleiss_kappa, grouped_interval
from esc_models.evaluation.rating.studies import MARK, PREFERENCE

_MARKS = {value: mark for mark, value in MARK.scale.answers.items()}


def summarise_conversations(key: Key, answers: Mapping[str, Answers]) -> dict[str, Any]:
    marks, votes = _items(key, answers)
    preferences: dict[str, dict[str, Any]] = {}
    for (system, opponent), items in votes.items():
        preferences.setdefault(system, {})[opponent] = _preference(items)
    agreement = {MARK.name: _agreement(marks.values())}
    if votes:
        agreement[PREFERENCE.name] = _agreement(votes.values())
    return {
        "study": key.study,
        "systems": key.systems,
        "raters": count_answers(key, answers),
        "shares": {system: _shares(items) for system, items in marks.items()},
        "preferences": preferences,
        "agreement": agreement,
        "wrong": _wrong(key, answers),
    }


def _items(
    key: Key, answers: Mapping[str, Answers]
) -> tuple[dict[str, Items], dict[tuple[str, str], Items]]:
    """Each system's marks, and for each pair the earlier system's wins (1) and losses (-1)."""
    marks: dict[str, Items] = {system: {} for system in key.systems}
    votes: dict[tuple[str, str], Items] = {pair: {} for pair in combinations(key.systems, 2)}
    for code, entry in key.entries.items():
        values = answers[code].values if code in answers else {}
        item = entry.dialogue, entry.example
        if MARK.name in values:
            marks[entry.systems[0]].setdefault(item, {})[entry.rater] = values[MARK.name]
        elif PREFERENCE.name in values:
            left, right = entry.systems
            pair, sign = ((left, right), 1) if (left, right) in votes else ((right, left), -1)
            votes[pair].setdefault(item, {})[entry.rater] = sign * values[PREFERENCE.name]
    return marks, votes


def _shares(marks: Items) -> dict[str, Any]:
    """Every reply weighs the same, however many raters marked it."""
    seekers: dict[str, list[list[int]]] = {}
    for (seeker, _), by_rater in sorted(marks.items()):
        seekers.setdefault(seeker, []).append([*by_rater.values()])
    shares: dict[str, Any] = {"seekers": len(seekers), "replies": len(marks)}
    for value, mark in _MARKS.items():
        groups = [[r.count(value) / len(r) for r in replies] for replies in seekers.values()]
        share = fmean(reply for group in groups for reply in group) if groups else None
        shares[mark] = {"share": share, "interval": grouped_interval(groups)}
    return shares


def _preference(votes: Items) -> dict[str, Any]:
    counts = count_outcomes(votes)
    outcomes = [1] * counts["win"] + [0] * counts["tie"] + [-1] * counts["lose"]
    return {
        "seekers": len(outcomes),
        **{name: counts[name] for name in ("win", "tie", "lose", "votes", "p_value")},
        "lead": fmean(outcomes) if outcomes else None,
        "interval": grouped_interval([[outcome] for outcome in outcomes]),
    }


def _agreement(groups: Iterable[Items]) -> dict[str, Any]:
    shared = [[*each.values()] for items in groups for each in items.values() if len(each) > 1]
    share = agreement_share(shared) if shared else None
    return {"items": len(shared), "share": share, "kappa": fleiss_kappa(shared)}


def _wrong(key: Key, answers: Mapping[str, Answers]) -> list[dict[str, Any]]:
    """The replies that any rater marked so, with all raters' marks and notes by their numbers."""
    replies: dict[tuple[int, str, int], dict[str, Any]] = {}
    for code, entry in key.entries.items():
        if code not in answers or not entry.replies:
            continue
        system, row = entry.systems[0], answers[code]
        reply = replies.setdefault(
            (key.systems.index(system), entry.dialogue, entry.turn),
            {
                "system": system,
                "seeker": entry.dialogue,
                "turn": entry.turn,
                "message": entry.message,
                "text": entry.replies[0],
                "marks": {},
                "notes": {},
            },
        )
        if row.values:
            reply["marks"][entry.rater] = _MARKS[row.values[MARK.name]]
        if row.note:
            reply["notes"][entry.rater] = row.note
    return [reply for _, reply in sorted(replies.items()) if "wrong" in reply["marks"].values()]
