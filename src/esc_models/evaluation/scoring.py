"""A model's replies to a split, and every score of them."""

from collections.abc import Sequence
from itertools import chain
from typing import Any

import torch
from datasets import Dataset
from tqdm.auto import tqdm
from transformers import BatchFeature

from esc_models.evaluation.metrics.concepts import score_concept_rows
from esc_models.evaluation.metrics.perplexity import perplexity, reply_mean_perplexity
from esc_models.evaluation.metrics.strategy import score_strategies
from esc_models.evaluation.metrics.text import score_text
from esc_models.evaluation.results.signature import signature

Row = dict[str, Any]


def predict(model: Any, processor: Any, examples: Dataset, batch_size: int) -> list[Row]:
    """For each example in order: its id, reference and strategy, and what `write_replies` gives."""
    about = examples.select_columns(["id", "reference", "gold_strategy"])
    about = about.rename_column("gold_strategy", "strategy")
    replies = write_replies(model, processor, examples, batch_size, scored=True)
    rows = [{**example, **reply} for example, reply in zip(about, replies, strict=True)]
    return [row | processor.review(e, row) for row, e in zip(rows, examples, strict=True)]


@torch.inference_mode()
def write_replies(
    model: Any, processor: Any, examples: Dataset, batch_size: int, scored: bool
) -> list[Row]:
    """For each example in order: a reply, its strategy or concepts, and if `scored` its losses.

    A batch has about `batch_size` replies; those that the processor packs stay together.
    """
    rows = list(processor.pack(examples))
    sizes = list(map(processor.count_replies, rows))
    # Batches of like rows spend the least on padding, which changes no result.
    lengths = [len(row["input_ids"]) + len(row["labels"]) for row in rows]
    order = sorted(range(len(rows)), key=lambda n: (sizes[n], lengths[n]), reverse=True)
    results: dict[int, list[Row]] = {}
    with tqdm(total=len(examples), desc="Replying", unit=" replies") as progress:
        while len(results) < len(rows):
            width = sizes[order[len(results)]]
            places = order[len(results) :][: max(batch_size // width, 1)]
            slots = _predict_batch(model, processor, [rows[place] for place in places], scored)
            for number, place in enumerate(places):
                results[place] = slots[number * width :][: sizes[place]]
                progress.update(sizes[place])
    return list(chain.from_iterable(results[place] for place in range(len(rows))))


def _predict_batch(model: Any, processor: Any, rows: Sequence[Row], scored: bool) -> list[Row]:
    inputs = BatchFeature(processor.collate(rows), tensor_type="pt").to(model.device)
    gold = {name: inputs.pop(name) for name in model.gold_names if name in inputs}
    encoded = model.encode(**inputs)
    replies = processor.decode_replies(model.generate(**inputs, encoder_outputs=encoded))
    results = [
        {"prediction": reply, "predicted_strategy": why.get("strategy")}
        | ({"predicted_concepts": why["concepts"]} if "transitions" in why else {})
        for reply, why in zip(replies, model.explain(encoded), strict=True)
    ]
    if scored:
        losses, lengths = model.score_replies(encoded, **gold)
        for n, result in enumerate(results):
            result["losses"] = {kind: loss[n].item() for kind, loss in losses.items()}
            result["tokens"] = lengths[n].item()
    return results


def score_predictions(rows: Sequence[Row], **signed: str) -> dict[str, Any]:
    """The scores of `predict`'s rows, with a signature of the fields in `signed`."""
    references = [row["reference"] for row in rows]
    lengths = [row["tokens"] for row in rows]
    losses = {kind: [row["losses"][kind] for row in rows] for kind in rows[0]["losses"]}
    scores: dict[str, Any] = {kind: perplexity(values, lengths) for kind, values in losses.items()}
    if signed["protocol"] == "paper" and losses:
        scores["reply_mean_perplexity"] = reply_mean_perplexity(losses["perplexity"], lengths)
    scores |= score_text([row["prediction"] for row in rows], references)
    labelled = [row for row in rows if None not in (row["strategy"], row["predicted_strategy"])]
    if not labelled:
        scores.pop("perplexity_gold_strategy", None)
    else:
        predicted = [row["predicted_strategy"] for row in labelled]
        scores |= score_strategies(predicted, [row["strategy"] for row in labelled])
    if "predicted_concepts" in rows[0]:
        scores |= score_concept_rows(rows)
    return scores | {"signature": signature(references, **signed)}
