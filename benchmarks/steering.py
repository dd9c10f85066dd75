"""Force each strategy on validation contexts, and have a classifier say which one a reply has.

The classifier is TF-IDF and logistic regression on the training split's replies, so it shares
nothing with the model. Its figures on people's replies show how far it can be trusted.
"""

import argparse
import random
from dataclasses import replace
from statistics import mean

import torch
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from transformers import BatchFeature

from esc_models.cli.options import add_model_arguments, open_model
from esc_models.data.corpus import hold_out, open_corpus
from esc_models.data.protocols import Example, cut_examples

BATCH = 8


def examples_of(dialogues: list, protocol: str) -> list[Example]:
    return [e for dialogue in dialogues for e in cut_examples(dialogue, protocol) if e.strategy]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_arguments(parser)
    parser.add_argument("--data", help="default: the official ESConv")
    parser.add_argument("--contexts", type=int, default=200)
    options = parser.parse_args()
    model, processor = open_model(options, for_scores=True)
    if not model.config.turn_causal:
        parser.error("MODEL must be in the turn-causal form")
    corpus = hold_out(open_corpus(options.data, "merged"))

    judge = make_pipeline(
        TfidfVectorizer(ngram_range=(1, 2), min_df=2, sublinear_tf=True, token_pattern=r"\w+|\?"),
        LogisticRegression(class_weight="balanced", max_iter=1000),
    )
    known = examples_of(corpus["train"], "turns")
    judge.fit([example.reply for example in known], [example.strategy for example in known])

    contexts = [
        replace(dialogue, utterances=dialogue.utterances[: example.start])
        for dialogue in corpus["validation"]
        for example in cut_examples(dialogue, "merged")
    ]
    rows = processor.prepare(random.Random(0).sample(contexts, options.contexts))
    rows.sort(key=lambda row: len(row["input_ids"]))
    replies: dict[str, list[str]] = {name: [] for name in processor.strategies}
    for start in range(0, len(rows), BATCH):
        # Each context is a packed row with a reply for every strategy, so it is encoded once.
        batch = BatchFeature(processor.collate(rows[start : start + BATCH]), "pt").to(model.device)
        batch["reply_blocks"] = batch["block_ids"].amax(1, True).expand(-1, len(replies))
        forced = list(replies) * len(batch["input_ids"])
        with torch.inference_mode():
            written = processor.decode_replies(model.generate(**batch, strategy=forced))
        for name, reply in zip(forced, written, strict=True):
            replies[name].append(reply)

    people = examples_of(corpus["validation"], "merged")
    print("| forced | judged so | people's | with `?` | people's |\n|---|--:|--:|--:|--:|")
    for name, ours in replies.items():
        both = ours, [example.reply for example in people if example.strategy == name]
        judged = [mean(int(found == name) for found in judge.predict(texts)) for texts in both]
        asking = [mean("?" in text for text in texts) for texts in both]
        print(f"| {name} |", " | ".join(f"{share:.0%}" for share in (*judged, *asking)), "|")


if __name__ == "__main__":
    main()
