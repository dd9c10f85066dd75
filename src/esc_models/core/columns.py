"""Tables for a terminal."""

from collections.abc import Iterable, Sequence

from tabulate import tabulate


def in_columns(rows: Iterable[Sequence[str]], left: int | None = None) -> str:
    """Each cell as it is written. Columns after the first `left` stand to the right."""
    return tabulate(
        rows,
        tablefmt="plain",
        colglobalalign="right" if left else "left",
        colalign=["left"] * (left or 0),
        disable_numparse=True,
        preserve_whitespace=True,
    )
