"""A picture of one concept between the concepts that lead to it and those that it leads to."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from esc_models.core.errors import InputError
from esc_models.core.files import staged

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Text

MAX_NEIGHBOURS = 100

_MAKER = "Drawn by esc-models"
# Without a date, so that the same graph gives the same file.
_METADATA: dict[str, dict[str, str | None]] = {
    ".png": {"Software": _MAKER},
    ".svg": {"Creator": _MAKER, "Date": None},
    ".pdf": {"Creator": _MAKER, "CreationDate": None},
}
_SETTINGS: dict[Any, Any] = {
    "svg.fonttype": "none",
    "svg.hashsalt": "esc-models",
    "text.parse_math": False,
    "text.usetex": False,
}
_LEFT, _RIGHT = -1, 1
_TITLES = {_LEFT: "In the utterance", _RIGHT: "In the reply"}
_COLOURS = {_LEFT: "#0072b2", _RIGHT: "#d55e00"}
_ROW_INCHES = 0.36


def draw_neighbourhood(
    concept: str, heads: Mapping[str, int], tails: Mapping[str, int], path: Path
) -> None:
    """Write the picture in the format of `path`'s suffix. Heads and tails map to edge counts."""
    suffix = path.suffix.lower()
    if suffix not in _METADATA:
        raise InputError(f"{path}: a picture's name must end in one of {', '.join(_METADATA)}")
    if path.is_file() and _MAKER.encode() not in path.read_bytes():
        raise InputError(f"{path}: exists, and is no picture of ours; move it, or use another name")
    rows = max(len(heads), len(tails), 1)
    if rows > MAX_NEIGHBOURS:
        raise InputError(f"{path}: a picture has room for a limit of {MAX_NEIGHBOURS} at most")
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError as error:
        raise InputError("drawing needs the draw extra; run `pip install matplotlib`") from error

    with rc_context(_SETTINGS):
        figure = Figure(figsize=(5, (rows + 2) * _ROW_INCHES))
        axes = figure.add_axes((0, 0, 1, 1), xlim=(-1, 1), ylim=(-rows / 2 - 1, rows / 2 + 1))
        axes.set_axis_off()
        box = {"boxstyle": "round,pad=0.5", "facecolor": "#f2f2f2", "edgecolor": "#444444"}
        centre = axes.text(
            0, 0, concept, size=14, weight="bold", ha="center", va="center", bbox=box
        )
        largest = max([*heads.values(), *tails.values()], default=1)
        for side, neighbours in ((_LEFT, heads), (_RIGHT, tails)):
            _label(axes, side, rows / 2 + 0.5, _TITLES[side]).set(
                color=_COLOURS[side], weight="bold"
            )
            _fan(axes, centre, side, neighbours, largest)
        try:
            with staged(path) as draft:
                figure.savefig(draft, dpi=150, bbox_inches="tight", metadata=_METADATA[suffix])
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or error}") from error


def _fan(axes: "Axes", centre: "Text", side: int, counts: Mapping[str, int], largest: int) -> None:
    """A column of concepts on one side, with arrows whose widths grow with their counts."""
    if not counts:
        _label(axes, side, 0, "(none)").set(color="grey")
    for row, (concept, count) in enumerate(counts.items()):
        height = (len(counts) - 1) / 2 - row
        _label(axes, side, height, f"{concept} ({count})")
        arrow = {
            "arrowstyle": "<|-" if side == _LEFT else "-|>",
            "color": _COLOURS[side],
            "linewidth": 0.6 + 3 * count / largest,
            "patchA": centre.get_bbox_patch(),
            "shrinkA": 8,
            "shrinkB": 5,
        }
        axes.annotate("", xy=(side, height), xytext=(0, 0), arrowprops=arrow, annotation_clip=False)


def _label(axes: "Axes", side: int, height: float, text: str) -> "Text":
    return axes.text(side, height, text, ha="right" if side == _LEFT else "left", va="center")
