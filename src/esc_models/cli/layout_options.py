"""The flags that name a corpus's own columns and roles. `train` has them as recipe fields."""

import argparse
from dataclasses import fields

from esc_models.data.formats.layout import COLUMNS, HIDDEN_ROWS, Layout


def add_layout_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("a corpus's own names")
    for part, usual in COLUMNS.items():
        group.add_argument(f"--{part}_column", metavar="NAME", help=f"in place of {usual}")
    for role, who in {"seeker": "looks for support", "supporter": "gives it"}.items():
        group.add_argument(
            f"--{role}_role", metavar="NAMES", help=f"who {who}; several are separated by commas"
        )
        group.add_argument(
            f"--{role}_column",
            metavar="NAME",
            help=f"the {role}'s text, where a row holds a post and its reply",
        )
    group.add_argument("--sheet", metavar="NAME", help="of an Excel workbook")
    group.add_argument(
        "--hidden_rows", choices=HIDDEN_ROWS, help="for rows that a workbook hides or filters out"
    )


def read_layout(options: argparse.Namespace, otherwise: Layout | None = None) -> Layout:
    names = (field.name for field in fields(Layout))
    return Layout(**{n: getattr(options, n) or getattr(otherwise, n, None) for n in names})
