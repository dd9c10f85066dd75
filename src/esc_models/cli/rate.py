"""Have people rate replies or conversations: write blind sheets, and report on the filled ones."""

import argparse
import json
import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from esc_models.cli.layout_options import add_layout_arguments, read_layout
from esc_models.cli.options import positive
from esc_models.core.errors import InputError
from esc_models.data.protocols import PROTOCOLS, Example
from esc_models.evaluation.rating.studies import CONVERSATIONS, STUDIES

if TYPE_CHECKING:
    from esc_models.evaluation.rating.cases import Case

logger = logging.getLogger(__name__)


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
        help="an evaluation folder, a prediction file or a file that `converse` wrote, as PATH or "
        "NAME=PATH; the first is compared with each other one",
    )
    parser.add_argument(
        "--output_dir", metavar="DIR", type=Path, required=True, help="a new folder to hand out"
    )
    parser.add_argument(
        "--study",
        choices=STUDIES,
        help="a choice between two replies, five ratings of one, or marks for whole conversations "
        "(default: conversations for the files of `converse`, else ab)",
    )
    parser.add_argument(
        "--sample",
        metavar="N",
        type=positive,
        default=100,
        help="examples, or seekers (default: 100)",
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
    from esc_models.evaluation.rating.conversations.drawing import draw_seekers
    from esc_models.evaluation.rating.conversations.transcripts import read_transcripts
    from esc_models.evaluation.rating.drawing import draw
    from esc_models.evaluation.rating.writing import check_places, write_study

    folder = options.output_dir
    key_file = options.key or Path(f"{folder.resolve()}.key.json")
    check_places(folder, key_file)
    if (study := _study(options)) == CONVERSATIONS:
        if options.data:
            logger.info("--data is not read, since the systems' files have the conversations")
        cases = read_transcripts(options.systems)
        key = draw_seekers(cases, options.sample, options.raters, options.seed)
    else:
        cases = _cases(options)
        key = draw(cases, study, options.sample, options.raters, options.seed)
    write_study(key, cases, folder, key_file, options.format)
    rows = len(key.entries) // options.raters
    print(f"{folder}: instructions, and {options.raters} sheet(s) of {rows:,} rows, one per rater")
    print(f"{key_file}: the key; keep it from the raters")


def _study(options: argparse.Namespace) -> str:
    from esc_models.evaluation.rating.conversations.transcripts import is_transcript

    found = next(filter(is_transcript, options.systems), None)
    if found and options.study not in (None, CONVERSATIONS):
        raise InputError(
            f"{found}: holds whole conversations, and --study {options.study} is of single "
            f"replies; pass --study {CONVERSATIONS}"
        )
    return options.study or (CONVERSATIONS if found else "ab")


def _cases(options: argparse.Namespace) -> "list[Case]":
    from esc_models.evaluation.rating.cases import gather_cases
    from esc_models.evaluation.results.systems import read_systems

    systems = read_systems(options.systems)
    signed = next((s.runs[0].signature for s in systems if s.runs[0].stored), {})
    return gather_cases(systems, partial(_examples, options, signed) if options.data else None)


def _examples(options: argparse.Namespace, signature: dict[str, str]) -> list[Example]:
    from esc_models.data.corpus import open_corpus
    from esc_models.evaluation.selection import select

    stated = {name: value for name, value in signature.items() if value != "unknown"}
    protocol = options.protocol or stated.get("protocol", "merged")
    corpus = open_corpus(options.data, protocol, read_layout(options))
    split = options.split or stated.get("split") or list(corpus)[-1]
    return select(corpus, protocol, split, None).examples


def _report(options: argparse.Namespace) -> None:
    from esc_models.evaluation.rating.conversations.printing import describe_conversations
    from esc_models.evaluation.rating.conversations.results import summarise_conversations
    from esc_models.evaluation.rating.key import read_key
    from esc_models.evaluation.rating.printing import describe
    from esc_models.evaluation.rating.reading import read_answers
    from esc_models.evaluation.rating.results import summarise

    key = read_key(options.key)
    whole = key.study == CONVERSATIONS
    results = (summarise_conversations if whole else summarise)(
        key, read_answers(key, options.sheets)
    )
    if options.json:
        print(json.dumps(results, indent=2))
    else:
        print(describe_conversations(results) if whole else describe(results))
