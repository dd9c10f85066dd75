"""A model's replies to a split, and every score of them."""

from collections.abc import Sequence
from typing import Any

import torch
from datasets import Dataset
from tqdm.auto import tqdm
from transformers import BatchFeature

from esc_models.evaluation.perplexity import perplexity, reply_mean_perplexity
from esc_models.evaluation.signature import signature
from esc_models.evaluation.strategy import score_strategies
from esc_models.evaluation.text import score_text

Row = dict[str, Any]


@torch.no_grad()
def predict(model: Any, processor: Any, examples: Dataset, batch_size: int) -> list[Row]:
    """For each example in order: its reply, its strategy, and the reference's losses and length."""
    # Batches of like reference lengths spend the least on padding, which changes no result.
    lengths = [len(labels) for labels in examples["labels"]]
    order = sorted(range(len(examples)), key=lengths.__getitem__)
    results: dict[int, Row] = {}
    with tqdm(total=len(order), desc="Replying", unit=" replies") as progress:
        for start in range(0, len(order), batch_size):
            places = order[start : start + batch_size]
            rows = _predict_batch(model, processor, [examples[place] for place in places])
            results.update(zip(places, rows, strict=True))
            progress.update(len(places))
    return [results[place] for place in range(len(examples))]


def _predict_batch(model: Any, processor: Any, examples: Sequence[Row]) -> list[Row]:
    batch = BatchFeature(processor.collate(examples), tensor_type="pt").to(model.device)
    inputs = {name: batch.pop(name) for name in processor.model_input_names}
    encoded = model.encode(**inputs)
    replies = processor.decode_replies(model.generate(**inputs, encoder_outputs=encoded))
    losses, lengths = model.score_replies(encoded, **batch)
    return [
        {
            "id": example["id"],
            "prediction": reply,
            "reference": example["reference"],
            "strategy": example["gold_strategy"],
            "predicted_strategy": why["strategy"],
            "losses": {kind: loss[n].item() for kind, loss in losses.items()},
            "tokens": lengths[n].item(),
        }
        for n, (example, reply, why) in enumerate(
            zip(examples, replies, model.explain(encoded), strict=True)
        )
    ]


def score_predictions(rows: Sequence[Row], **signed: str) -> dict[str, Any]:
    """The scores of `predict`'s rows, with a signature of the fields in `signed`."""
    references = [row["reference"] for row in rows]
    lengths = [row["tokens"] for row in rows]
    losses = {kind: [row["losses"][kind] for row in rows] for kind in rows[0]["losses"]}
    scores: dict[str, Any] = {kind: perplexity(values, lengths) for kind, values in losses.items()}
    if signed["protocol"] == "paper":
        scores["reply_mean_perplexity"] = reply_mean_perplexity(losses["perplexity"], lengths)
    scores |= score_text([row["prediction"] for row in rows], references)
    labelled = [row for row in rows if row["strategy"] is not None]
    if not labelled:
        scores.pop("perplexity_gold_strategy", None)
    else:
        predicted = [row["predicted_strategy"] for row in labelled]
        scores |= score_strategies(predicted, [row["strategy"] for row in labelled])
    return scores | {"signature": signature(references, **signed)}
