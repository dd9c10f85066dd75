"""A study's results for a person to read."""

from collections.abc import Mapping
from typing import Any

from esc_models.core.columns import in_columns

OUTCOMES = ("win", "tie", "lose")
_FRAMES = {
    "ab": "of win, tie and lose for the first system, whichever side it was shown on",
    "ratings": "of the grades as unordered categories, all systems' replies together",
}
_RULES = {
    "ab": "An item is won if more raters chose this system than the other; votes are the raters'.",
    "ratings": "An item is won if the raters of both replies graded this system's higher in sum.",
}


def describe(results: Mapping[str, Any]) -> str:
    study, first = results["study"], results["systems"][0]
    blocks = [list(map(describe_rater, results["raters"]))]
    if results["means"]:
        blocks.append([_means(results["means"])])
    for other, aspects in results["comparisons"].items():
        blocks.append([f"{first} against {other}", _comparison(aspects)])
    if results["comparisons"]:
        blocks.append([_RULES[study], "p is an exact two-sided sign test over items, less ties."])
        counts = [c for aspects in results["comparisons"].values() for c in aspects.values()]
        if any(count["dialogues"] < count["items"] for count in counts):
            blocks[-1].append("Some items share a dialogue, so p may be too small.")
    agreement = [
        [name, str(a["items"]), describe_kappa(a)] for name, a in results["agreement"].items()
    ]
    kappas = in_columns([["aspect", "items", "kappa"], *agreement], left=1)
    blocks.append([f"Fleiss' kappa {_FRAMES[study]}", kappas])
    return "\n\n".join(map("\n".join, blocks))


def describe_rater(rater: Mapping[str, Any]) -> str:
    name, answered, asked = f"Rater {rater['rater']}", rater["answered"], rater["asked"]
    if not answered:
        return f"{name}: no answers"
    share = f"all {asked:,}" if answered == asked else f"only {answered:,} of {asked:,}"
    return f"{name}: {share} answers ({'; '.join(rater['sheets'])})"


def _means(systems: Mapping[str, Mapping[str, Any]]) -> str:
    rows = [
        [
            system,
            aspect,
            str(grades["items"]),
            "-" if grades["mean"] is None else f"{grades['mean']:.2f}",
            "{:.2f} to {:.2f}".format(*grades["interval"]) if grades["interval"] else "-",
        ]
        for system, aspects in systems.items()
        for aspect, grades in aspects.items()
    ]
    return in_columns([["system", "aspect", "items", "mean", "95% interval"], *rows], left=2)


def _comparison(aspects: Mapping[str, Any]) -> str:
    rows = [
        [
            aspect,
            *(str(counts[name]) for name in ("items", *OUTCOMES)),
            describe_p(counts),
            "/".join(str(counts["votes"][name]) for name in OUTCOMES),
        ]
        for aspect, counts in aspects.items()
    ]
    return in_columns([["aspect", "items", *OUTCOMES, "p", "votes"], *rows], left=1)


def describe_p(counts: Mapping[str, Any]) -> str:
    if counts["p_value"] is not None:
        return f"{counts['p_value']:.3g}"
    return "only ties" if counts["tie"] else "-"


def describe_kappa(agreement: Mapping[str, Any]) -> str:
    if agreement["kappa"] is not None:
        return f"{agreement['kappa']:.3f}"
    cause = "every answer is the same" if agreement["items"] else "no item has two raters"
    return f"undefined: {cause}"
