"""Whether a first reply suits good and bad news, by its stock words.

It reads the first messages of EmpatheticDialogues' validation split, by their writers' emotions.
"""

import argparse
import csv
import re
from pathlib import Path
from random import Random

from shares import HEADER, row

from esc_models.cli.options import add_model_arguments, open_pipeline

NEWS = {"Good": {"proud", "joyful", "excited"}, "Bad": {"sad", "devastated", "lonely"}}
TONES = {
    "cheer": r"congrat|(that('s| is)|sounds) (so )?(great|good|awesome|wonderful|amazing)"
    r"|(glad|happy) (to hear|for you)",
    "sympathy": r"sorry|terrible|awful",
    "a greeting": r"^(hi|hello|hey|how are you doing today)\b",
}

parser = argparse.ArgumentParser(description=__doc__)
add_model_arguments(parser)
parser.add_argument("--data", type=Path, required=True, help="the folder with valid.csv")
parser.add_argument("--part", type=int, choices=(0, 1), default=1, help="0 is for tuning")
parser.add_argument("--show", action="store_true", help="print the replies")
options = parser.parse_args()

support = open_pipeline(options)
with (options.data / "valid.csv").open(encoding="utf-8", newline="") as file:
    firsts = [r for r in csv.DictReader(file, quoting=csv.QUOTE_NONE) if r["utterance_idx"] == "1"]
Random(0).shuffle(firsts)

print(HEADER)
for news, emotions in NEWS.items():
    said = [r["utterance"].replace("_comma_", ",") for r in firsts if r["context"] in emotions]
    half = len(said) // 2
    said = said[half:] if options.part else said[:half]
    replies = [reply["generated_text"] for [reply] in support(said, batch_size=32, guard=None)]
    for tone, pattern in TONES.items():
        print(row(f"{news} news gets {tone}", [bool(re.search(pattern, r, re.I)) for r in replies]))
    if options.show:
        print(*map(" => ".join, zip(said, replies, strict=True)), sep="\n")
