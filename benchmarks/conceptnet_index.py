"""Build the concept index of a synthetic dump shaped like the official one, and print its cost."""

import argparse
import gzip
import os
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from esc_models.knowledge.conceptnet.dump import load_conceptnet
from esc_models.knowledge.conceptnet.index import ConceptIndex

ENGLISH_EDGES = 3_400_000
ENGLISH_TERMS = 1_200_000
OTHER_ROWS_PER_EDGE = 9
BLOCKS = 100
RELATIONS = {
    "RelatedTo": 0.5,
    "FormOf": 0.11,
    "DerivedFrom": 0.1,
    "IsA": 0.1,
    "Synonym": 0.09,
    "HasContext": 0.09,
    "Antonym": 0.01,
}


def row(relation: str, start: str, end: str, weight: float) -> str:
    return (
        f"/a/[/r/{relation}/,{start}/,{end}/]\t/r/{relation}\t{start}\t{end}\t"
        '{"dataset": "/d/synthetic/en", "license": "cc:by-sa/4.0", "sources": [{"contributor": '
        f'"/s/resource/synthetic/en", "process": "/s/process/synthetic"}}], "weight": {weight}}}\n'
    )


def random_terms(count: int, random: np.random.Generator) -> list[str]:
    """Terms of 11.5 letters on average, a third of them two words. They compress badly."""
    letters = random.integers(ord("a"), ord("z") + 1, (count, 18), np.uint8)
    lengths = random.integers(5, 19, count)
    letters[(lengths > 10) & (random.random(count) < 0.6), 6] = ord("_")
    return [term[:n].tobytes().decode() for term, n in zip(letters, lengths, strict=True)]


def generate(dump: Path, scale: float) -> str:
    random = np.random.default_rng(0)
    edges, terms = int(ENGLISH_EDGES * scale), random_terms(int(ENGLISH_TERMS * scale), random)
    zipf = (np.arange(len(terms)) + 5.0) ** -0.85
    starts, ends = random.choice(len(terms), (2, edges), p=zipf / zipf.sum())
    starts[: len(terms)] = np.arange(len(terms))
    relations = random.choice(list(RELATIONS), edges, p=list(RELATIONS.values()))
    weights = random.choice([1.0, 2.0, 0.5, 3.464], edges, p=[0.85, 0.1, 0.04, 0.01])

    # Gzip members may be joined, so the other languages' rows are compressed only once.
    foreign = [
        row("Synonym", f"/c/fr/é{terms[n]}/n", f"/c/{('en', 'ja')[n % 2]}/{terms[-n]}", 1.0)
        for n in range(edges * OTHER_ROWS_PER_EDGE // BLOCKS)
    ]
    filler = gzip.compress("".join(foreign).encode(), 6)
    with dump.open("wb") as file:
        for block in np.array_split(random.permutation(edges), BLOCKS):
            columns = (column[block].tolist() for column in (relations, starts, ends, weights))
            text = "".join(
                row(relation, f"/c/en/{terms[start]}/n", f"/c/en/{terms[end]}", weight)
                for relation, start, end, weight in zip(*columns, strict=True)
            )
            file.write(gzip.compress(text.encode(), 1) + filler)
    return (
        f"dump: {edges + len(foreign) * BLOCKS:,} rows, {edges:,} English edges, "
        f"{len(terms):,} terms, largest degree {np.bincount(np.r_[starts, ends]).max():,}, "
        f"{dump.stat().st_size / 1e6:.0f} MB"
    )


def build(dump: Path, saved: Path) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    index = load_conceptnet(dump)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    index.save(saved)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    peak_mib = peak / (2**20 if sys.platform == "darwin" else 2**10)
    return (
        f"build: {wall:.0f} s ({cpu:.0f} s of CPU), peak RSS {peak_mib:,.0f} MiB\n"
        f"index: {len(index):,} concepts, {saved.stat().st_size / 1e6:.1f} MB"
    )


def open_index(saved: Path) -> str:
    wall, cpu = time.perf_counter(), time.process_time()
    ConceptIndex.load(saved)
    return f"open: {time.perf_counter() - wall:.2f} s ({time.process_time() - cpu:.2f} s of CPU)"


def report(step: Callable[..., str], *arguments: object) -> None:
    """Run a step in a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as process:
        print(process.submit(step, *arguments).result(), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1.0, help="fraction of the official size")
    scale = parser.parse_args().scale
    with TemporaryDirectory() as folder:
        os.environ["HF_ASSETS_CACHE"] = folder
        dump, saved = Path(folder, "dump.csv.gz"), Path(folder, "index.safetensors")
        report(generate, dump, scale)
        report(build, dump, saved)
        report(open_index, saved)


if __name__ == "__main__":
    main()
