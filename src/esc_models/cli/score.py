"""Score any system's replies against their references.

Each line of FILE is a JSON object with the texts "prediction" and "reference". Lines that also
name a "strategy" and a "predicted_strategy" add the strategy scores. The ESConv authors' and
LLaMA-Factory's files are read too, and bare replies, one a line or as a JSON array.
"""

import argparse
import json
import logging
from typing import Any

from esc_models.cli.options import add_device_argument
from esc_models.cli.report import print_scores
from esc_models.core.errors import InputError
from esc_models.evaluation.metrics.bertscore import DEFAULT_MODEL, bertscore, bertscore_signature
from esc_models.evaluation.results.prediction_file import read_replies
from esc_models.evaluation.results.signature import signature

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="JSON Lines, or - for standard input")
    parser.add_argument(
        "references",
        metavar="REFERENCES",
        nargs="?",
        help="those of bare replies, in the same order (default: ref.txt beside hyp.txt)",
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    add_bertscore_argument(parser)
    add_device_argument(parser)


def add_bertscore_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--bertscore",
        metavar="MODEL",
        nargs="?",
        const=DEFAULT_MODEL,
        help="add BERTScore F1, from this encoder or %(const)s; needs the bertscore extra",
    )


def run(options: argparse.Namespace) -> None:
    rows = read_replies(options.file, options.references)
    predictions = [row["prediction"] for row in rows]
    references = [row["reference"] for row in rows]
    strategies = [
        (row["predicted_strategy"], row["strategy"])
        for row in rows
        if row.get("predicted_strategy") and row.get("strategy")
    ]
    if 0 < len(strategies) < len(predictions):
        logger.warning(
            "Strategy scores cover the %d of %d examples that name both strategies.",
            len(strategies),
            len(predictions),
        )

    from esc_models.evaluation.metrics.strategy import score_strategies
    from esc_models.evaluation.metrics.text import score_text

    try:
        strategy_scores = score_strategies(*zip(*strategies, strict=True)) if strategies else {}
    except InputError as error:
        raise InputError(f"{options.file}: {error}") from error
    signed = bertscore_signature(options.bertscore) if options.bertscore else {}
    scores: dict[str, Any] = {**score_text(predictions, references)}
    if options.bertscore:
        scores["bertscore_f1"] = bertscore(predictions, references, options.bertscore)
    scores |= {**strategy_scores, "signature": signature(references, **signed)}
    if options.json:
        print(json.dumps(scores, indent=2))
    else:
        print_scores(scores)
