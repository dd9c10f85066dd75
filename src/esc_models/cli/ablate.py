"""Train and score a model and its ablations, then compare them.

All get the same recipe, seeds and flags. Any flag of `train` may follow, such as --data PATH or
--num_train_epochs 0.5. The same command goes on where an interrupted one stopped.
"""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from esc_models.cli import evaluate
from esc_models.cli.compare import add_table_arguments, print_comparison
from esc_models.cli.options import add_device_argument, positive
from esc_models.data.splits import parse_split
from esc_models.evaluation.results.folder import EvaluationFolder


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="as for train")
    parser.add_argument("--output_dir", metavar="DIR", type=Path, required=True)
    parser.add_argument(
        "--seed", metavar="N", type=int, nargs="+", default=[42], help="one run each (default: 42)"
    )
    parser.add_argument(
        "--only", metavar="SYSTEM", nargs="+", default=[], help="such as full without-memory"
    )
    parser.add_argument("--split", default="validation", help="to score (default: %(default)s)")
    parser.add_argument("--limit", metavar="N", type=positive, help="score the first N examples")
    add_device_argument(parser)
    add_table_arguments(parser)
    parser.set_defaults(overrides=[])


def run(options: argparse.Namespace) -> None:
    from transformers.utils.logging import disable_progress_bar

    from esc_models.core.hardware import keep_freed_memory
    from esc_models.training.ablation import Ablation

    disable_progress_bar()
    keep_freed_memory()
    split, systems = parse_split(options.split, "--split"), []
    with redirect_stdout(sys.stderr):
        flags = ["--disable_tqdm=no", *options.overrides]
        ablation = Ablation(options.recipe, flags, options.output_dir)
        runs = ablation.runs(options.seed, options.only)
        ablation.begin(split)
        recipe = ablation.recipe
        scoring = {"data": recipe.data, "protocol": recipe.protocol, **vars(recipe.layout)}
        for one in runs:
            one.train()
            scores = one.folder / (f"{split}-first-{options.limit}" if options.limit else split)
            if not EvaluationFolder(scores).is_finished:
                _evaluate(one.model, scores, **scoring, split=split, limit=options.limit)
            systems.append(f"{one.system}={scores}")
    print_comparison(systems, options)


def _evaluate(model: Path, output_dir: Path, **settings: object) -> None:
    """`esc-models evaluate`, with its defaults but for `settings`."""
    parser = argparse.ArgumentParser()
    evaluate.add_arguments(parser)
    options = parser.parse_args([f"--output_dir={output_dir}", "--", str(model)])
    vars(options).update(settings)
    evaluate.run(options)
