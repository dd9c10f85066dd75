"""Time training, chat and batch replies beside stock BART-base, with no network."""

import argparse
import json
import sys
from contextlib import redirect_stdout
from typing import Any

_COLUMNS = ("ours", "baseline", "paper_form", "ctranslate2_int8")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--quick", action="store_true", help="a quarter of the dialogues")
    parser.add_argument("--data", metavar="PATH", help="a corpus (default: generated dialogues)")
    parser.add_argument(
        "--conceptnet", metavar="FILE", help="a dump or an index (default: the bundled graph)"
    )
    parser.add_argument("--json", action="store_true", help="print every figure as JSON")


def run(options: argparse.Namespace) -> None:
    from transformers.utils.logging import disable_progress_bar

    from esc_models.benchmarking.run import benchmark
    from esc_models.hardware import keep_freed_memory

    disable_progress_bar()
    keep_freed_memory()
    with redirect_stdout(sys.stderr):
        report = benchmark(options.data, options.conceptnet, options.quick)
    print(json.dumps(report, indent=2) if options.json else _table(report))


def _table(report: dict[str, Any]) -> str:
    lines = [f"{'':18}{'speedup':>8}" + "".join(f"  {name:>10}" for name in _COLUMNS)]
    for work, speedup in report["speedup"].items():
        figures = report[work]
        line = f"{work + ', ' + figures['unit']:18}{speedup:7.2f}x"
        for name in _COLUMNS:
            cell = "-" if figures.get(name) is None else f"{figures[name]:.2f}"
            line += f"  {cell:>{max(len(name), 10)}}"
        lines.append(line)
    train = report["train"]
    settings = report["settings"]
    replies_in = "int8" if settings["replies_in_int8"] else settings["dtype"]
    peaks = (f"{where} {gib:.1f} GiB" for where, gib in report["peak_memory_gib"].items())
    return "\n".join(
        [
            *lines,
            f"training runs at {train['matmul_share']:.0%} of {train['matmul_gflops']:.0f} GFLOP/s",
            f"all train in {settings['dtype']}; ours replies in {replies_in}, stock in float32",
            f"peak memory of all systems together: {', '.join(peaks)}",
            ", ".join(f"{name}: {value}" for name, value in report["hardware"].items()),
        ]
    )
