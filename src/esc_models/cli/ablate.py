"""Train and score a model and its ablations, then compare them.

All get the same recipe, seeds and flags. Any flag of `train` may follow, such as --data PATH or
--num_train_epochs 0.5. The same command goes on where an interrupted one stopped.
"""

import argparse
import sys
from contextlib import redirect_stdout
from dataclasses import fields
from pathlib import Path
from typing import Any

from esc_models.cli import evaluate
from esc_models.cli.options import positive
from esc_models.data.layout import Layout
from esc_models.data.splits import parse_split


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recipe", metavar="RECIPE", help="as for train")
    parser.add_argument("--output_dir", metavar="DIR", type=Path, required=True)
    parser.add_argument(
        "--seed", metavar="N", type=int, nargs="+", default=[42], help="one run for each"
    )
    parser.add_argument(
        "--only", metavar="SYSTEM", nargs="+", default=[], help="such as full without-memory"
    )
    parser.add_argument("--split", default="validation", help="to score (default: %(default)s)")
    parser.add_argument("--limit", metavar="N", type=positive, help="score the first N examples")
    parser.set_defaults(overrides=[])


def run(options: argparse.Namespace) -> None:
    from transformers.utils.logging import disable_progress_bar

    from esc_models.hardware import keep_freed_memory
    from esc_models.training.ablation import plan_runs
    from esc_models.training.reading import read_recipe

    disable_progress_bar()
    keep_freed_memory()
    split = parse_split(options.split, "--split")
    scores = f"{split}-first-{options.limit}" if options.limit else split
    flags = ["--disable_tqdm=no", *options.overrides]
    with redirect_stdout(sys.stderr):
        runs = plan_runs(options.recipe, flags, options.output_dir, options.seed, options.only)
        for one in runs:
            one.train()
            if not (one.folder / scores / "metrics.json").exists():
                recipe, _ = read_recipe(one.recipe, one.flags)
                _evaluate(one.model, one.folder / scores, recipe, split=split, limit=options.limit)


def _evaluate(model: Path, output_dir: Path, recipe: Any, **settings: Any) -> None:
    parser = argparse.ArgumentParser()
    evaluate.add_arguments(parser)
    options = parser.parse_args([f"--output_dir={output_dir}", "--", str(model)])
    corpus = ("data", "protocol", *(field.name for field in fields(Layout)))
    vars(options).update({name: getattr(recipe, name) for name in corpus}, **settings)
    evaluate.run(options)
