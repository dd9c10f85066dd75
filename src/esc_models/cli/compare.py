"""Compare systems in one table, with 95% intervals and paired tests against the first.

A SYSTEM is PATH or NAME=PATH: a folder that `evaluate` wrote, or a file that `score` reads.
Those with the same NAME are the seeds of one system.
"""

import argparse
from collections.abc import Sequence

from esc_models.cli.options import positive
from esc_models.data.dialogue import parse_text
from esc_models.evaluation.comparison.columns import HEADINGS
from esc_models.evaluation.results.systems import read_systems

RESAMPLES, SEED = 1000, 42


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("systems", metavar="SYSTEM", nargs="+", help="the first is the baseline")
    add_table_arguments(parser)
    parser.add_argument(
        "--resamples", metavar="N", type=positive, default=RESAMPLES, help="(default: %(default)s)"
    )
    parser.add_argument(
        "--seed", metavar="N", type=int, default=SEED, help="for resampling (default: %(default)s)"
    )


def add_table_arguments(parser: argparse.ArgumentParser) -> None:
    formats = "text", "markdown", "latex", "json"
    parser.add_argument("--format", choices=formats, default="text", help="(default: text)")
    parser.add_argument(
        "--metrics",
        metavar="KEY",
        nargs="+",
        type=_keys,
        help=f"the columns: all, or any of {', '.join(HEADINGS)} (default: a few; in JSON all)",
    )
    parser.add_argument(
        "--floor", action="store_true", help="add a row: a fixed reply, the most frequent strategy"
    )
    parser.add_argument("--floor_reply", metavar="TEXT", help="add that row, with this reply")


def run(options: argparse.Namespace) -> None:
    print_comparison(options.systems, options, resamples=options.resamples, seed=options.seed)


def print_comparison(
    arguments: Sequence[str],
    options: argparse.Namespace,
    *,
    resamples: int = RESAMPLES,
    seed: int = SEED,
) -> None:
    """The table of these SYSTEM arguments, as the `add_table_arguments` in `options` ask."""
    systems = read_systems(arguments)
    metrics = [key for keys in options.metrics or () for key in keys]
    if not metrics and options.format == "json":
        metrics = ["all"]

    from esc_models.evaluation.comparison.comparing import compare_systems
    from esc_models.evaluation.comparison.floor import FLOOR_REPLIES
    from esc_models.evaluation.comparison.formats import FORMATS

    floor: Sequence[str] = FLOOR_REPLIES if options.floor else ()
    if options.floor_reply is not None:
        floor = [parse_text(options.floor_reply, "--floor_reply")]
    table = compare_systems(systems, metrics, floor_replies=floor, resamples=resamples, seed=seed)
    print(FORMATS[options.format](table))


def _keys(text: str) -> list[str]:
    keys = text.lower().replace(",", " ").split()
    if unknown := [key for key in keys if key not in (*HEADINGS, "all")]:
        raise argparse.ArgumentTypeError(
            f"no metric {unknown[0]!r:.60}; use all, or any of {', '.join(HEADINGS)}"
        )
    return keys
