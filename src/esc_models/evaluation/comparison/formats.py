"""A table as text, Markdown, LaTeX or JSON."""

import html
import json
import re
import shutil
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import asdict

from tabulate import tabulate

from esc_models.core.columns import in_columns
from esc_models.evaluation.comparison.columns import HEADINGS
from esc_models.evaluation.comparison.table import Cell, Table

LEVEL = 0.05

_EN_DASH = "\N{EN DASH}"
# The lookarounds keep an address from becoming a link.
_MARKDOWN = re.compile(r"[\\`*_\[\]|~$@]|:(?=//)|(?<=www)\.")
_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: "{" + character + "}" for character in "[]*"}  # or `\\` would read them
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
    }
)


def as_json(table: Table) -> str:
    # JSON has no infinity, which is the perplexity of a model that has diverged.
    finite = json.loads(json.dumps(asdict(table)), parse_constant=lambda _: None)
    return json.dumps(finite, indent=2)


def as_text(table: Table) -> str:
    """Columns that the terminal has no room for go on below."""
    parts: dict[str, Callable[[Cell], str]] = {
        "  sd": lambda cell: _number(cell.sd),
        "  95%": lambda cell: _interval(cell, "-"),
        "  p": _p,
    }
    rows = [["system", *_headings(table)]]
    for name, cells in _rows(table):
        rows.append(
            [_plain(name), *(_number(c.value) + _star(c, "*") if c else "-" for c in cells)]
        )
        for label, part in parts.items():
            if any(texts := [part(cell) if cell else "" for cell in cells]):
                rows.append([label, *texts])
    room = shutil.get_terminal_size((120, 0)).columns
    blocks: list[str] = []
    start = 1
    for end in range(2, len(rows[0]) + 1):
        wider = in_columns([row[0], *row[start:end]] for row in rows)
        if blocks and max(map(len, wider.splitlines())) > room:
            start = end - 1
            blocks.append(in_columns([row[0], row[start]] for row in rows))
        else:
            blocks[-1:] = [wider]
    wrapper = textwrap.TextWrapper(
        room, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False
    )
    return "\n\n".join([*blocks, "\n".join(wrapper.fill(_plain(note)) for note in table.notes)])


def as_markdown(table: Table) -> str:
    def text(cell: Cell | None) -> str:
        if cell is None:
            return _EN_DASH
        figure = _with_spread(cell, " ± ") + _star(cell, r"\*")
        bounds, p = _interval(cell, _EN_DASH), _p(cell)
        return figure + (bounds and f" ({bounds})") + (p and f" p={p}")

    rows = [[_markdown(name), *map(text, cells)] for name, cells in _rows(table)]
    body = tabulate(
        rows, ["system", *_headings(table)], "github", stralign=None, disable_numparse=True
    )
    return "\n".join([body, "", *(f"- {_markdown(note)}" for note in table.notes)])


def as_latex(table: Table) -> str:
    """A `table` that needs no package."""
    rows = []
    for name, cells in _rows(table):
        figures = (_with_spread(c, r" $\pm$ ") + _star(c, "$^*$") if c else "--" for c in cells)
        rows.append([_latex(name), *figures])
        intervals = [_interval(cell, "--") if cell else "" for cell in cells]
        tests = [f"$p={_p(cell)}$" if cell and cell.p_value else "" for cell in cells]
        for texts in filter(any, (intervals, tests)):
            rows.append(["", *(text and rf"{{\scriptsize {text}}}" for text in texts)])
    header, sides = ["System", *_headings(table)], ["left", *["center"] * len(table.metrics)]
    body = tabulate(rows, header, "latex_raw", disable_numparse=True, colalign=sides)
    lines = [
        r"\begin{table}",
        r"\centering\small",
        body,
        r"\par\smallskip\footnotesize\raggedright",
    ]
    return "\n".join([*lines, *map(_latex, table.notes), r"\end{table}"])


FORMATS = {"text": as_text, "markdown": as_markdown, "latex": as_latex, "json": as_json}


def _headings(table: Table) -> list[str]:
    return [HEADINGS[key] for key in table.metrics]


def _rows(table: Table) -> Iterator[tuple[str, list[Cell | None]]]:
    for system in table.systems:
        yield system.name, [system.scores.get(key) for key in table.metrics]


def _number(value: float | None) -> str:
    return "" if value is None else format(value, ".2f" if value < 1e6 else ".2e")


def _with_spread(cell: Cell, sign: str) -> str:
    return _number(cell.value) + ("" if cell.sd is None else sign + _number(cell.sd))


def _interval(cell: Cell, dash: str) -> str:
    return dash.join(map(_number, cell.interval or ()))


def _p(cell: Cell) -> str:
    if cell.p_value is None:
        return ""
    # Enough digits that it shows neither as zero nor on the wrong side of the level.
    close = cell.p_value < 0.001 or LEVEL - 0.0005 <= cell.p_value < LEVEL
    return f"{cell.p_value:.{5 if close else 3}f}"


def _star(cell: Cell, star: str) -> str:
    return star if cell.p_value is not None and cell.p_value < LEVEL else ""


def _plain(text: str) -> str:
    """Spell out what a terminal would obey, such as an escape code or a change of direction."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", html.escape(_plain(text), quote=False))


def _latex(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", _plain(text).translate(_LATEX))
    return re.sub(r'(?<!\S)"', "``", escaped).replace('"', "''")
