"""The system that needs no model: one fixed reply, and the most frequent strategy."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from esc_models.evaluation.metrics.bleu import bleu_statistics, corpus_bleu
from esc_models.evaluation.metrics.words import split_words
from esc_models.evaluation.results.matching import match_rows
from esc_models.evaluation.results.signature import describe_references
from esc_models.evaluation.results.systems import Row, Run

# Each suits one corpus, and on the other would be a floor that flatters any model.
FLOOR_REPLIES = (
    "I am sorry to hear that. I think it is a good idea to talk to someone about how you feel.",
    "Oh, I am so sorry to hear that. I hope you are doing well now.",
)


def floor_run(runs: Sequence[Run], replies: Sequence[str]) -> Run:
    """On the first run's examples, with gold strategies from any run that answers them."""
    examples = runs[0].rows
    references = [example["reference"] for example in examples]
    reply = _strongest(replies, references)
    labelled = (run.rows for run in runs if any(row.get("strategy") for row in run.rows))
    gold = next(filter(None, (match_rows(examples, rows) for rows in labelled)), examples)
    counts = Counter(row["strategy"] for row in gold if row.get("strategy"))
    commonest = max(sorted(counts), key=counts.__getitem__, default=None)
    rows: list[Row] = [
        {key: example[key] for key in ("id", "reference") if key in example}
        | {"prediction": reply, "strategy": row.get("strategy"), "predicted_strategy": commonest}
        for example, row in zip(examples, gold, strict=True)
    ]
    return Run(Path(), rows, describe_references(references))


def _strongest(replies: Sequence[str], references: Sequence[str]) -> str:
    """By BLEU-2."""
    wanted = list(map(split_words, references))

    def bleu2(reply: str) -> float:
        return corpus_bleu(bleu_statistics([split_words(reply)] * len(wanted), wanted))[1]

    return max(replies, key=bleu2)
