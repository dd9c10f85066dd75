"""Write a model as a whole checkpoint, with its adapter merged."""

import argparse
import shutil
from pathlib import Path

from esc_models.cli.options import add_checkpoint_arguments
from esc_models.errors import InputError
from esc_models.files import staged


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_checkpoint_arguments(parser)
    parser.add_argument("folder", metavar="DIR", type=Path, help="a new or empty folder")


def run(options: argparse.Namespace) -> None:
    from transformers.utils.logging import disable_progress_bar

    from esc_models.loading import load_pretrained
    from esc_models.pretrained.format import find_file

    folder = options.folder.resolve()
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{options.folder}: exists already; export to a new folder")
    disable_progress_bar()
    model, processor = load_pretrained(options.model, conceptnet=options.conceptnet)
    with staged(folder) as draft:
        model.save_pretrained(draft)
        processor.save_pretrained(draft)
        if card := find_file(options.model, "README.md", {}):
            shutil.copyfile(card, draft / "README.md")
    print(options.folder)
