"""List the concepts that follow one in a model's graph, or draw its neighbourhood."""

import argparse
import json
from pathlib import Path

from esc_models.cli.options import positive
from esc_models.core.columns import in_columns
from esc_models.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "model", metavar="MODEL", help="a checkpoint with a graph: folder or Hub name"
    )
    parser.add_argument("concept", metavar="CONCEPT", help="a word, in any inflection")
    parser.add_argument("--limit", metavar="N", type=positive, default=10)
    parser.add_argument(
        "--draw", metavar="FILE", type=Path, help="a .png, .svg or .pdf; needs the draw extra"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(options: argparse.Namespace) -> None:
    from esc_models.core.loading import checkpoint_spec

    processor = checkpoint_spec(options.model).processor.from_pretrained(options.model)
    if (graph := getattr(processor.knowledge, "graph", None)) is None:
        raise InputError(f"{options.model}: has no graph of concepts")
    tails = graph.next_concepts(options.concept, options.limit)
    if options.draw:
        graph.draw(options.concept, options.draw, options.limit)
    if options.json:
        print(json.dumps([tail._asdict() for tail in tails], indent=2))
        return
    rows = ([t.concept, str(t.count), f"{t.probability:.3f}", f"{t.pmi:.2f}"] for t in tails)
    print(in_columns([["concept", "count", "probability", "pmi"], *rows], left=1))
