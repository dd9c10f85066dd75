"""A study's results for a person to read."""

from collections.abc import Mapping, Sequence
from typing import Any

_OUTCOMES = ("win", "tie", "lose")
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
    blocks = [list(map(_rater, results["raters"]))]
    if results["means"]:
        blocks.append(_means(results["means"]))
    for other, aspects in results["comparisons"].items():
        blocks.append([f"{first} against {other}", *_comparison(aspects)])
    if results["comparisons"]:
        blocks.append([_RULES[study], "p is an exact two-sided sign test over items, less ties."])
        counts = [c for aspects in results["comparisons"].values() for c in aspects.values()]
        if any(count["dialogues"] < count["items"] for count in counts):
            blocks[-1].append("Some items share a dialogue, so p may be too small.")
    agreement = [[name, str(a["items"]), _kappa(a)] for name, a in results["agreement"].items()]
    blocks.append(
        [f"Fleiss' kappa {_FRAMES[study]}", *_table(["aspect", "items", "kappa"], agreement, 1)]
    )
    return "\n\n".join(map("\n".join, blocks))


def _rater(rater: Mapping[str, Any]) -> str:
    name, answered, asked = f"Rater {rater['rater']}", rater["answered"], rater["asked"]
    if not answered:
        return f"{name}: no answers"
    share = f"all {asked:,}" if answered == asked else f"only {answered:,} of {asked:,}"
    return f"{name}: {share} answers ({'; '.join(rater['sheets'])})"


def _means(systems: Mapping[str, Mapping[str, Any]]) -> list[str]:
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
    return _table(["system", "aspect", "items", "mean", "95% interval"], rows, 2)


def _comparison(aspects: Mapping[str, Any]) -> list[str]:
    rows = [
        [
            aspect,
            *(str(counts[name]) for name in ("items", *_OUTCOMES)),
            _p(counts),
            "/".join(str(counts["votes"][name]) for name in _OUTCOMES),
        ]
        for aspect, counts in aspects.items()
    ]
    return _table(["aspect", "items", *_OUTCOMES, "p", "votes"], rows, 1)


def _p(counts: Mapping[str, Any]) -> str:
    if counts["p_value"] is not None:
        return f"{counts['p_value']:.3g}"
    return "only ties" if counts["items"] else "-"


def _kappa(agreement: Mapping[str, Any]) -> str:
    if agreement["kappa"] is not None:
        return f"{agreement['kappa']:.3f}"
    cause = "every answer is the same" if agreement["items"] else "no item has two raters"
    return f"undefined: {cause}"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]], names: int) -> list[str]:
    """The first `names` columns stand to the left, and the figures to the right."""
    widths = [max(map(len, column)) for column in zip(header, *rows, strict=True)]
    return [
        "  ".join(
            cell.ljust(widths[n]) if n < names else cell.rjust(widths[n])
            for n, cell in enumerate(row)
        )
        for row in [header, *rows]
    ]
