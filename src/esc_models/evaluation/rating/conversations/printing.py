"""The results of a study of conversations, for a person to read."""

from collections.abc import Mapping, Sequence
from typing import Any

from esc_models.core.columns import in_columns
from esc_models.evaluation.rating.printing import (
    OUTCOMES,
    describe_kappa,
    describe_p,
    describe_rater,
)
from esc_models.evaluation.rating.studies import MARK


def describe_conversations(results: Mapping[str, Any]) -> str:
    blocks = [
        list(map(describe_rater, results["raters"])),
        [
            "Marks in percent of replies, with 95% intervals over seekers",
            _shares(results["shares"]),
        ],
    ]
    if results["preferences"]:
        blocks.append(
            [
                _preferences(results["preferences"]),
                "A seeker is won if more raters preferred this system's conversation.",
                "The lead is wins less losses in percent of seekers, with its 95% interval.",
                "p is an exact two-sided sign test over seekers, less ties.",
            ]
        )
    blocks.append(["Agreement between raters", _agreement(results["agreement"])])
    if wrong := len(results["wrong"]):
        blocks.append([f"Replies that a rater marked wrong: {wrong:,}; --json lists them."])
    return "\n\n".join(map("\n".join, blocks))


def _shares(systems: Mapping[str, Any]) -> str:
    marks = MARK.scale.answers
    rows = [
        [
            system,
            str(shares["seekers"]),
            str(shares["replies"]),
            *(_percent(shares[mark]["share"], shares[mark]["interval"]) for mark in marks),
        ]
        for system, shares in systems.items()
    ]
    return in_columns([["system", "seekers", "replies", *marks], *rows], left=1)


def _preferences(systems: Mapping[str, Any]) -> str:
    rows = [
        [
            system,
            opponent,
            *(str(counts[name]) for name in ("seekers", *OUTCOMES)),
            _percent(counts["lead"], counts["interval"]),
            describe_p(counts),
            "/".join(str(counts["votes"][name]) for name in OUTCOMES),
        ]
        for system, opponents in systems.items()
        for opponent, counts in opponents.items()
    ]
    header = ["system", "against", "seekers", *OUTCOMES, "lead", "p", "votes"]
    return in_columns([header, *rows], left=2)


def _agreement(aspects: Mapping[str, Any]) -> str:
    rows = [
        [name, str(each["items"]), _percent(each["share"]), describe_kappa(each)]
        for name, each in aspects.items()
    ]
    return in_columns([["aspect", "items", "percent alike", "Fleiss' kappa"], *rows], left=1)


def _percent(share: float | None, interval: Sequence[float] | None = None) -> str:
    if share is None:
        return "-"
    bounds = f" ({100 * interval[0]:.1f} to {100 * interval[1]:.1f})" if interval else ""
    return f"{100 * share:.1f}{bounds}"
