"""Score a model on a corpus, writing metrics.json, predictions.jsonl and report.html."""

import argparse
from pathlib import Path

from esc_models.cli.layout_options import add_layout_arguments, read_layout
from esc_models.cli.options import add_model_arguments, open_model, positive
from esc_models.cli.report import print_scores
from esc_models.cli.score import add_bertscore_argument
from esc_models.data.corpus import open_corpus
from esc_models.data.protocols import PROTOCOLS
from esc_models.evaluation.results.folder import evaluating_into
from esc_models.evaluation.selection import select


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--output_dir", metavar="DIR", type=Path, required=True)
    parser.add_argument(
        "--data",
        metavar="PATH",
        help="a corpus's path or name, or a Hub dataset's "
        "(default: ESConv for MODERN, EmpatheticDialogues for ECTG)",
    )
    parser.add_argument(
        "--split",
        help="train, validation or test (default: test, else validation, else all); what the "
        "model has learned is left out, unless you ask for train",
    )
    parser.add_argument("--protocol", choices=PROTOCOLS, default="merged")
    parser.add_argument("--limit", metavar="N", type=positive, help="only the first N examples")
    parser.add_argument("--batch_size", metavar="N", type=positive, default=32)
    add_bertscore_argument(parser)
    add_layout_arguments(parser)


def run(options: argparse.Namespace) -> None:
    from esc_models.core.hardware import keep_freed_memory
    from esc_models.evaluation.run import evaluate_model

    keep_freed_memory()
    model, processor = open_model(options, for_scores=True)
    data = processor.default_corpus if options.data is None else options.data
    corpus = open_corpus(data, options.protocol, read_layout(options))
    with evaluating_into(options.output_dir, data) as folder:
        metrics = evaluate_model(
            model,
            processor,
            select(corpus, options.protocol, options.split, options.limit, processor.learned),
            folder,
            name=options.model,
            seed=options.seed,
            dtype="int8" if options.dtype == "int8" else str(model.dtype).removeprefix("torch."),
            batch_size=options.batch_size,
            bertscore_model=options.bertscore,
        )
    print_scores(metrics)
