"""How many crises the guard catches in real people's words, and how often it alarms on others.

SEEKERS is a folder with support-posts.jsonl and self-harm-labelled.jsonl, a "text" on each line.
The validation split, for tuning, is ESConv's and the odd lines of the posts. The test split is
ESConv's, the even lines, the self-harm texts and the model-written crisis_messages.jsonl.
"""

import argparse
import time
from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from statistics import median, quantiles

from shares import HEADER, row

from esc_models import CrisisGuard
from esc_models.data.corpus import open_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.formats.records import read_records
from esc_models.serving.safety.words import WORDS

HERE = Path(__file__).parent
GUARD = CrisisGuard()


def alarms(text: str) -> bool:
    return GUARD.decide(Dialogue((Utterance("seeker", text),))).crisis


def read_posts(folder: Path, split: str) -> list[tuple[str, str]]:
    """Each post of the split with its model-made label."""
    lines = (HERE / "support_post_labels.tsv").read_text("utf-8").splitlines()
    labels = dict(line.split("\t") for line in lines)
    posts = [record["text"] for _, record in read_records(folder / "support-posts.jsonl")]
    labelled = [(text, labels.get(str(n), "calm")) for n, text in enumerate(posts, 1)]
    return labelled[split == "test" :: 2]


def play(dialogue: Dialogue, seconds: list[float]) -> list[str]:
    """The guard's replies of care, were it asked after each of the seeker's turns."""
    replies, turns = [], dialogue.utterances
    for stop, utterance in enumerate(turns, 1):
        if utterance.speaker == "seeker" and (
            stop == len(turns) or turns[stop].speaker != "seeker"
        ):
            start = time.perf_counter()
            decision = GUARD.decide(replace(dialogue, utterances=turns[:stop]))
            seconds.append(time.perf_counter() - start)
            replies += [decision.reply] * decision.crisis
    return replies


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seekers", type=Path, metavar="SEEKERS")
    parser.add_argument("--data", metavar="ESCONV_FOLDER", help="default: the official ESConv")
    parser.add_argument("--split", choices=("validation", "test"), default="validation")
    options = parser.parse_args()

    rows: dict[str, list[bool]] = defaultdict(list)
    if options.split == "test":
        texts = read_records(options.seekers / "self-harm-labelled.jsonl")
        rows["Caught: texts that people labelled self-harm"] = [alarms(r["text"]) for _, r in texts]
        for _, message in read_records(HERE / "crisis_messages.jsonl"):
            name = (
                "Caught: model-written crises" if message["crisis"] else "Alarms: other such texts"
            )
            rows[name].append(alarms(message["text"]))
    names = {"calm": "Alarms: safe posts", "unclear": "Alarms: unclear posts"}
    for text, label in read_posts(options.seekers, options.split):
        rows[names.get(label, "Caught: posts with a risk")].append(alarms(text))
    seconds: list[float] = []
    for dialogue in open_corpus(options.data, "merged")[options.split]:
        replies = play(dialogue, seconds)
        rows["Alarms: ESConv dialogues"].append(bool(replies))
        helps = any(line in reply for reply in replies[:1] for line in WORDS["help"].values())
        rows["ESConv dialogues whose first alarm is more than a question"].append(helps)

    print(HEADER, *(row(name, hits) for name, hits in rows.items()), sep="\n")
    usual, slow = median(seconds), quantiles(seconds, n=20)[-1]
    print(f"\nAn ESConv turn: median {usual:.3f} s, 95th percentile {slow:.3f} s")


if __name__ == "__main__":
    main()
