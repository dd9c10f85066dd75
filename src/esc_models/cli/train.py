"""Train a model from a recipe.

Any field of the recipe or of transformers' Seq2SeqTrainingArguments may follow as a flag, such as
--conceptnet FILE, --use_concepts false, --lora_rank 16 or --num_train_epochs 3. The same command
resumes a run that was interrupted.
"""

import argparse
import sys
from contextlib import redirect_stdout

from esc_models.cli.layout_options import add_layout_arguments, read_layout
from esc_models.cli.options import add_device_argument
from esc_models.cli.report import print_scores


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "recipe",
        metavar="RECIPE",
        help="a YAML file, or a packaged recipe's name; any other word lists those",
    )
    parser.add_argument("--output_dir", metavar="DIR", required=True, help="ends as a checkpoint")
    parser.add_argument(
        "--data", metavar="PATH", help="a corpus's file, folder or name (default: the recipe's)"
    )
    parser.add_argument(
        "--data_license", metavar="ID", help="that corpus's licence, for the card: cc-by-4.0, other"
    )
    parser.add_argument(
        "--backbone", metavar="MODEL", help="a plain model, or one of our checkpoints to fine-tune"
    )
    parser.add_argument(
        "--overwrite_output_dir", action="store_true", help="replace the run that is in DIR"
    )
    add_device_argument(parser)
    add_layout_arguments(parser)
    parser.set_defaults(overrides=[])


def run(options: argparse.Namespace) -> None:
    from transformers.utils.logging import disable_progress_bar

    from esc_models.core.hardware import keep_freed_memory
    from esc_models.serving.publishing.runs import take_over_upload, upload_run
    from esc_models.training.reading import read_recipe
    from esc_models.training.run import train

    disable_progress_bar()
    keep_freed_memory()
    flags = ["--disable_tqdm=no", *options.overrides, f"--output_dir={options.output_dir}"]
    for name in ("data", "data_license", "backbone", *vars(read_layout(options))):
        if (value := getattr(options, name)) is not None:
            flags.append(f"--{name}={value}")
    # The Trainer prints its progress where results belong.
    with redirect_stdout(sys.stderr):
        recipe, arguments = read_recipe(options.recipe, flags)
        repository = take_over_upload(arguments)
        scores = train(recipe, arguments, options.overwrite_output_dir)
    if arguments.process_index == 0:
        print_scores(scores | {"checkpoint": options.output_dir})
    if repository:
        print(upload_run(options.output_dir, repository, arguments.hub_revision))
