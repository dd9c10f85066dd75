"""Whether a blind rater recognises each forced strategy.

`write` forces every strategy at one turn of each conversation in a file of `esc-models converse`.
It leaves a shuffled sheet, on which a rater fills in `strategy`, and a key. `score` reads both.
"""

import argparse
import json
import random
from pathlib import Path

from shares import HEADER, row

from esc_models.cli.options import add_model_arguments, open_pipeline
from esc_models.core.hardware import keep_freed_memory
from esc_models.data.formats.records import read_records


def write(options: argparse.Namespace) -> None:
    keep_freed_memory()
    support = open_pipeline(options)
    names, cases = support.model.strategies, []
    talks = [talk["messages"] for _, talk in read_records(options.conversations)]
    for number, messages in enumerate(talks[: options.limit]):
        asked = messages[: 2 * (number % 3) + 1]
        replies = support([asked] * len(names), strategy=names, batch_size=len(names), guard=None)
        for name, [reply] in zip(names, replies, strict=True):
            cases.append((name, asked[-1]["content"], reply["generated_text"]))
    random.Random(0).shuffle(cases)
    lines = (
        json.dumps({"item": item, "seeker": seeker, "reply": reply, "strategy": ""}) + "\n"
        for item, (_, seeker, reply) in enumerate(cases)
    )
    options.sheet.write_text("".join(lines), "utf-8")
    options.key.write_text(json.dumps([name for name, *_ in cases]), "utf-8")


def score(options: argparse.Namespace) -> None:
    forced = json.loads(options.key.read_text("utf-8"))
    named = {case["item"]: case["strategy"] for _, case in read_records(options.sheet)}
    print(HEADER)
    for name in sorted(set(forced)):
        print(row(name, [named[item] == name for item, own in enumerate(forced) if own == name]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    steps = parser.add_subparsers(required=True)
    writing, scoring = steps.add_parser("write"), steps.add_parser("score")
    add_model_arguments(writing)
    writing.add_argument("conversations")
    writing.add_argument("--limit", type=int, default=20, help="conversations")
    for step, run in ((writing, write), (scoring, score)):
        step.add_argument("sheet", type=Path)
        step.add_argument("key", type=Path)
        step.set_defaults(run=run)
    options = parser.parse_args()
    options.run(options)


if __name__ == "__main__":
    main()
