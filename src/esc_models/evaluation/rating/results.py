"""What the answers say about the systems and about the raters, as one JSON object."""

import logging
from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Any

from esc_models.evaluation.rating.key import Key
from esc_models.evaluation.rating.reading import Answers
from esc_models.evaluation.rating.statistics import fleiss_kappa, mean_interval, sign_test
from esc_models.evaluation.rating.studies import STUDIES, Aspect

logger = logging.getLogger(__name__)

# One aspect's answers by dialogue and example, then by rater.
Items = dict[tuple[str, str], dict[int, int]]


def summarise(key: Key, answers: Mapping[str, Answers]) -> dict[str, Any]:
    first, *others = key.systems
    comparisons: dict[str, dict[str, Any]] = {system: {} for system in others}
    means: dict[str, dict[str, Any]] = {}
    agreement = {}
    for aspect in STUDIES[key.study].aspects:
        items = _items(key, answers, aspect.name)
        for system in others:
            votes = items[system] if key.study == "ab" else _margins(items[first], items[system])
            comparisons[system][aspect.name] = count_outcomes(votes)
        if key.study == "ratings":
            for system in key.systems:
                means.setdefault(system, {})[aspect.name] = _mean(items[system], aspect)
        agreement[aspect.name] = _agreement(items.values())
    return {
        "study": key.study,
        "systems": key.systems,
        "raters": count_answers(key, answers),
        "means": means,
        "comparisons": comparisons,
        "agreement": agreement,
    }


def _items(key: Key, answers: Mapping[str, Answers], aspect: str) -> dict[str, Items]:
    """By system: its grades, or in A/B the first system's wins (1) and losses (-1) against it."""
    items: dict[str, Items] = {system: {} for system in key.systems}
    for code, entry in key.entries.items():
        if code in answers and aspect in answers[code].values:
            system, value = entry.systems[-1], answers[code].values[aspect]
            if key.study == "ab" and system == key.systems[0]:  # it was shown as B
                system, value = entry.systems[0], -value
            items[system].setdefault((entry.dialogue, entry.example), {})[entry.rater] = value
    return items


def _margins(ours: Items, theirs: Items) -> Items:
    """From the raters who graded both replies, so that no one's strictness counts for a system."""
    margins: Items = {}
    for item, grades in ours.items():
        for rater in grades.keys() & theirs.get(item, {}).keys():
            margins.setdefault(item, {})[rater] = grades[rater] - theirs[item][rater]
    return margins


def count_outcomes(votes: Items) -> dict[str, Any]:
    outcomes = _count([sum(each.values()) for each in votes.values()])
    return {
        "items": len(votes),
        "dialogues": len({dialogue for dialogue, _ in votes}),
        **outcomes,
        "p_value": sign_test(outcomes["win"], outcomes["lose"]),
        "votes": _count([vote for each in votes.values() for vote in each.values()]),
    }


def _count(margins: list[int]) -> dict[str, int]:
    return {
        "win": sum(margin > 0 for margin in margins),
        "tie": margins.count(0),
        "lose": sum(margin < 0 for margin in margins),
    }


def _mean(grades: Items, aspect: Aspect) -> dict[str, Any]:
    values, scale = (
        [fmean(each.values()) for each in grades.values()],
        aspect.scale.answers.values(),
    )
    return {
        "items": len(values),
        "mean": fmean(values) if values else None,
        "interval": mean_interval(values, min(scale), max(scale)),
    }


def _agreement(systems: Iterable[Items]) -> dict[str, Any]:
    shared = [[*each.values()] for items in systems for each in items.values() if len(each) > 1]
    return {"items": len(shared), "kappa": fleiss_kappa(shared)}


def count_answers(key: Key, answers: Mapping[str, Answers]) -> list[dict[str, Any]]:
    raters = []
    for rater, entries in key.by_rater().items():
        given = [answers[code] for code in entries if code in answers]
        answered = sum(len(row.values) for row in given)
        asked = sum(len(key.asked(entry)) for entry in entries.values())
        if answered < asked:
            logger.warning("Rater %d: %d of %d answers are missing", rater, asked - answered, asked)
        sheets = sorted({row.source for row in given})
        raters.append({"rater": rater, "sheets": sheets, "answered": answered, "asked": asked})
    return raters
