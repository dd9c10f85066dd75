"""Time and peak memory of preparing a corpus as `modern-cpu` does, and one ten times its size.

Every copy's texts are marked, so that it is prepared in memory, as a private corpus is.
"""

import argparse
import json
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from esc_models import ModernProcessor, load_esconv
from esc_models.data.builder import dialogue_to_row
from esc_models.data.corpus import open_corpus
from esc_models.evaluation.speed.timing import peak_memory


def write_copies(data: str | None, copies: int, path: Path) -> None:
    dialogues = [dialogue for split in open_corpus(data, "merged").values() for dialogue in split]
    with path.open("w", encoding="utf-8") as file:
        for copy in range(copies):
            for number, dialogue in enumerate(dialogues):
                marked = tuple(replace(u, text=f"{u.text} {copy}") for u in dialogue.utterances)
                row = dialogue_to_row(replace(dialogue, utterances=marked, id=f"{copy}-{number}"))
                print(json.dumps(row), file=file)


def prepare(path: Path, options: argparse.Namespace) -> str:
    processor = ModernProcessor.from_backbone(
        "facebook/bart-base",
        emotions=None if options.no_emotions else "built-in",
        conceptnet=options.conceptnet,
        turn_causal=True,
        show_strategies=True,
        max_source_length=1024,
    )
    start = time.perf_counter()
    load_esconv(path, processor, skip_crowd_talk=True)
    return f"{time.perf_counter() - start:.0f} | {peak_memory(torch.device('cpu'))['host']:.2f}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="default: the official ESConv")
    parser.add_argument("--conceptnet", required=True)
    parser.add_argument("--no_emotions", action="store_true", help="they take most of the time")
    options = parser.parse_args()
    print("| copies | seconds | peak GiB |\n|--:|--:|--:|")
    with TemporaryDirectory() as folder:
        for copies in (1, 10):
            path = Path(folder, "corpus.jsonl")
            write_copies(options.data, copies, path)
            # A new process, so that its peak memory is its own.
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                print(f"| {copies} | {process.submit(prepare, path, options).result()} |")


if __name__ == "__main__":
    main()
