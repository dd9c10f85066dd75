"""Have people rate replies: write blind sheets, and report on the filled ones."""

import argparse
import json
from functools import partial
from pathlib import Path

from esc_models.cli.layout_options import add_layout_arguments, read_layout
from esc_models.cli.options import positive
from esc_models.data.protocols import PROTOCOLS, Example
from esc_models.evaluation.rating.studies import STUDIES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    steps = parser.add_subparsers(required=True, metavar="STEP")
    for name, summary, add, step in (
        ("sheets", "Write a sheet for each rater, and the key.", _add_sheets_arguments, _sheets),
        ("report", "Read filled sheets, and print the results.", _add_report_arguments, _report),
    ):
        command = steps.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        add(command)
        command.set_defaults(step=step)


def run(options: argparse.Namespace) -> None:
    options.step(options)


def _add_sheets_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "systems",
        metavar="SYSTEM",
        nargs="+",
        help="an evaluation folder or prediction file, as PATH or NAME=PATH; "
        "the first is compared with each other one",
    )
    parser.add_argument(
        "--output_dir", metavar="DIR", type=Path, required=True, help="a new folder to hand out"
    )
    parser.add_argument(
        "--study",
        choices=STUDIES,
        default="ab",
        help="a choice between two replies, or five ratings of one (default: ab)",
    )
    parser.add_argument(
        "--sample", metavar="N", type=positive, default=100, help="examples (default: 100)"
    )
    parser.add_argument("--raters", metavar="N", type=positive, default=3, help="(default: 3)")
    parser.add_argument("--seed", metavar="N", type=int, default=42, help="(default: 42)")
    parser.add_argument("--format", choices=("csv", "xlsx"), default="csv", help="(default: csv)")
    parser.add_argument(
        "--key", metavar="FILE", type=Path, help="outside DIR (default: DIR.key.json)"
    )
    group = parser.add_argument_group("the conversations, if no system has them")
    group.add_argument("--data", metavar="PATH", help="a corpus's path or name, or a Hub dataset's")
    group.add_argument("--split", help="(default: the evaluation's, else as `evaluate` chooses)")
    group.add_argument(
        "--protocol", choices=PROTOCOLS, help="(default: the evaluation's, else merged)"
    )
    add_layout_arguments(parser)


def _add_report_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("key", metavar="KEY", type=Path, help="the file that `rate sheets` wrote")
    parser.add_argument(
        "sheets", metavar="SHEET", type=Path, nargs="+", help="a filled sheet, or a folder of them"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _sheets(options: argparse.Namespace) -> None:
    from esc_models.evaluation.rating.cases import gather_cases
    from esc_models.evaluation.rating.drawing import draw
    from esc_models.evaluation.rating.writing import check_places, write_study
    from esc_models.evaluation.results.systems import read_systems

    folder = options.output_dir
    key_file = options.key or Path(f"{folder.resolve()}.key.json")
    check_places(folder, key_file)
    systems = read_systems(options.systems)
    signed = next((s.runs[0].signature for s in systems if s.runs[0].stored), {})
    cases = gather_cases(systems, partial(_examples, options, signed) if options.data else None)
    key = draw(cases, options.study, options.sample, options.raters, options.seed)
    write_study(key, cases, folder, key_file, options.format)
    rows = len(key.entries) // options.raters
    print(f"{folder}: instructions, and {options.raters} sheet(s) of {rows:,} rows, one per rater")
    print(f"{key_file}: the key; keep it from the raters")


def _examples(options: argparse.Namespace, signature: dict[str, str]) -> list[Example]:
    from esc_models.data.corpus import open_corpus
    from esc_models.evaluation.selection import select

    stated = {name: value for name, value in signature.items() if value != "unknown"}
    protocol = options.protocol or stated.get("protocol", "merged")
    corpus = open_corpus(options.data, protocol, read_layout(options))
    split = options.split or stated.get("split") or list(corpus)[-1]
    return select(corpus, protocol, split, None).examples


def _report(options: argparse.Namespace) -> None:
    from esc_models.evaluation.rating.key import read_key
    from esc_models.evaluation.rating.printing import describe
    from esc_models.evaluation.rating.reading import read_answers
    from esc_models.evaluation.rating.results import summarise

    key = read_key(options.key)
    results = summarise(key, read_answers(key, options.sheets))
    print(json.dumps(results, indent=2) if options.json else describe(results))
