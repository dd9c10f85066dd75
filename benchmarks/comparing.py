"""The CPU time of `esc-models compare` on a corpus's last split, start-up included.

The systems' replies and strategies are drawn at random from the training split. Other flags go to
`compare`.
"""

import argparse
import json
import os
import random
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from esc_models.data.corpus import open_corpus
from esc_models.evaluation.selection import select

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("data", help="a corpus's path or name")
parser.add_argument("--systems", type=int, default=7)
options, flags = parser.parse_known_args()

corpus = open_corpus(options.data, "merged")
train, scored = (select(corpus, "merged", split, None) for split in ("train", None))
chance = random.Random(0)

with TemporaryDirectory() as folder:
    files = [Path(folder, f"random-{number + 1}.jsonl") for number in range(options.systems)]
    for file in files:
        drawn = chance.choices(train.examples, k=len(scored.examples))
        rows = [
            {"id": gold.id, "reference": gold.reply, "strategy": gold.strategy}
            | {"prediction": own.reply, "predicted_strategy": own.strategy}
            for gold, own in zip(scored.examples, drawn, strict=True)
        ]
        file.write_text(json.dumps(rows))
    subprocess.run([sys.executable, "-m", "esc_models", "compare", *files, *flags], check=True)

used = os.times()
print(f"\n{used.children_user + used.children_system:.1f} CPU seconds")
