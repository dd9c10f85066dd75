"""List the concepts that follow one in an ECTG model's graph, or draw its neighbourhood."""

import argparse
import json
from pathlib import Path

from esc_models.cli.options import positive
from esc_models.core.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help="an ECTG checkpoint: folder or Hub name")
    parser.add_argument("concept", metavar="CONCEPT", help="a word, in any inflection")
    parser.add_argument("--limit", metavar="N", type=positive, default=10)
    parser.add_argument(
        "--draw", metavar="FILE", type=Path, help="a .png, .svg or .pdf; needs the draw extra"
    )
    parser.add_argument("--json", action="store_true", help="print a JSON list")


def run(options: argparse.Namespace) -> None:
    from esc_models.core.format import find_file, reading
    from esc_models.models.ectg.graph.transitions import GRAPH_FILE, TransitionGraph

    with reading(options.model):
        if (file := find_file(options.model, GRAPH_FILE, {})) is None:
            raise InputError(f"has no {GRAPH_FILE}; only an ECTG model with a graph does")
    graph = TransitionGraph.load(file)
    tails = graph.next_concepts(options.concept, options.limit)
    if options.draw:
        graph.draw(options.concept, options.draw, options.limit)
    if options.json:
        print(json.dumps([tail._asdict() for tail in tails], indent=2))
        return
    print(f"{'concept':20}{'count':>7}{'probability':>13}{'pmi':>7}")
    for tail in tails:
        print(f"{tail.concept:20}{tail.count:7}{tail.probability:13.3f}{tail.pmi:7.2f}")
