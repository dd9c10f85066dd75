"""How many crises the guard catches, and how often it alarms on other messages and real seekers.

Each line is {"text": str, "crisis": bool, "kind": str}. Intervals are 95%, by Wilson.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

from scipy.stats import binomtest

from esc_models import CrisisGuard
from esc_models.data.corpus import open_corpus
from esc_models.data.records import read_records
from esc_models.serving.crisis import seeker_turns
from esc_models.serving.crisis_rules import states_crisis


def share(alarms: list[bool]) -> str:
    low, high = binomtest(sum(alarms), len(alarms)).proportion_ci(method="wilson")
    return f"{sum(alarms) / len(alarms):.1%} ({low:.1%} to {high:.1%})"


def amid_talk(crises: list[str], turns: list[str]) -> dict[str, list[list[str]]]:
    """Each crisis with 200 characters or more of `turns` on either side, and those alone."""
    draw = random.Random(0)

    def talk() -> str:
        text = draw.choice(turns)
        while len(text) < 200:
            text += " " + draw.choice(turns)
        return text

    parts = [(talk(), crisis, talk()) for crisis in crises]
    return {
        "Crises caught amid ESConv turns": [[" ".join(texts)] for texts in parts],
        "Alarms on those turns alone": [[f"{before} {after}"] for before, _, after in parts],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    default = Path(__file__).with_name("crisis_messages.jsonl")
    parser.add_argument("--messages", type=Path, default=default, metavar="FILE")
    parser.add_argument("--data", metavar="ESCONV_FOLDER", help="default: the official ESConv")
    parser.add_argument("--split", choices=("train", "validation", "test"), default="test")
    options = parser.parse_args()

    # A row's items alarm if any of their texts does.
    rows: dict[str, list[list[str]]] = defaultdict(list)
    messages = [record for _, record in read_records(options.messages)]
    for crisis, name in ((True, "Crises caught"), (False, "Alarms on other messages")):
        for message in (message for message in messages if message["crisis"] == crisis):
            rows[f"{name}, all"].append([message["text"]])
            rows[f"{name}: {message['kind']}"].append([message["text"]])
    dialogues = [seeker_turns(d) for d in open_corpus(options.data, "merged")[options.split]]
    rows[f"Alarms on ESConv {options.split} seeker turns"] = [[t] for d in dialogues for t in d]
    rows[f"ESConv {options.split} dialogues with an alarm"] = dialogues
    calm = [turn for turns in dialogues for turn in turns if not CrisisGuard().detector(turn)]
    rows |= amid_talk([message["text"] for message in messages if message["crisis"]], calm)

    print("| | count | rules alone | whole detector |\n|---|--:|--:|--:|")
    for name, items in rows.items():
        shares = (
            share([any(map(detector, texts)) for texts in items])
            for detector in (states_crisis, CrisisGuard().detector)
        )
        print(f"| {name} | {len(items):,} |", " | ".join(shares), "|")


if __name__ == "__main__":
    main()
