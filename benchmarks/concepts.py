"""What ECTG's generator makes of concepts: its own, none, the reference's, and a forced one.

The reference's concepts give the answer away, so that row is a ceiling and no score.
"""

import argparse
import random

import shares

from esc_models import content_words
from esc_models.cli.options import add_model_arguments, open_model
from esc_models.data.corpus import EMPATHETIC_DIALOGUES, hold_out, open_corpus
from esc_models.data.loading import encode_split
from esc_models.evaluation.metrics.text import score_text
from esc_models.evaluation.scoring import write_replies
from esc_models.models.ectg.forcing import MAX_FORCED_CONCEPTS

SCORES = "bleu2", "bleu4", "rouge_l", "cider", "dist2"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_arguments(parser)
    parser.add_argument("--data", default=EMPATHETIC_DIALOGUES)
    parser.add_argument("--dialogues", type=int, default=100)
    options = parser.parse_args()
    model, processor = open_model(options, for_scores=True)
    validation = hold_out(open_corpus(options.data, "merged"))["validation"]
    dialogues = random.Random(0).sample(validation, options.dialogues)
    rows = list(encode_split("validation", dialogues, processor, "merged"))

    def replies(concepts: list) -> list[str]:
        given = [row | processor.forced(own) for row, own in zip(rows, concepts, strict=True)]
        return [reply["prediction"] for reply in write_replies(model, processor, given, 32, False)]

    gold = [processor.describe(row)["target_concepts"][:MAX_FORCED_CONCEPTS] for row in rows]
    print(f"| concepts, {len(rows)} replies |", " | ".join(SCORES), "|")
    print("|---" + "|--:" * len(SCORES) + "|")
    for name, own in (
        ("predicted", [None] * len(rows)),
        ("none", [[]] * len(rows)),
        ("gold", gold),
    ):
        scores = score_text(replies(own), [row["reference"] for row in rows], meteor=False)
        print(f"| {name} |", " | ".join(f"{scores[key]:.2f}" for key in SCORES), "|", flush=True)

    draw, everyones = random.Random(0).choice, [word for words in gold for word in words]
    print(f"\n{shares.HEADER}")
    for name, words in (
        ("One of the reference's concepts appears", [draw(own or everyones) for own in gold]),
        ("One of another reply's appears", [draw(everyones) for _ in gold]),
    ):
        written = map(content_words, replies([[word] for word in words]))
        hits = [w in {u.lemma for u in used} for w, used in zip(words, written, strict=True)]
        print(shares.row(name, hits), flush=True)


if __name__ == "__main__":
    main()
