"""One evaluation: from a model and a corpus's replies to a folder of three files."""

import json
from collections.abc import Sequence
from typing import Any

from esc_models.data.loading import encode_split
from esc_models.evaluation.metrics.bertscore import bertscore, bertscore_signature
from esc_models.evaluation.report.page import render_report
from esc_models.evaluation.report.samples import draw_samples
from esc_models.evaluation.results.folder import METRICS, PREDICTIONS, REPORT, EvaluationFolder
from esc_models.evaluation.results.prediction_file import write_predictions
from esc_models.evaluation.scoring import Row, predict, score_predictions
from esc_models.evaluation.selection import Selection


def evaluate_model(
    model: Any,
    processor: Any,
    selection: Selection,
    folder: EvaluationFolder,
    *,
    name: str,
    seed: int,
    dtype: str,
    batch_size: int,
    bertscore_model: str | None,
) -> dict[str, Any]:
    """Write `predictions.jsonl`, `report.html` and `metrics.json`, and return the last's content.

    Args:
        name: What the report calls the model.
        seed: The one that generation was seeded with. It also draws the report's dialogues.
        dtype: Of the weights, for the record.
    """
    encoder = bertscore_signature(bertscore_model) if bertscore_model else {}
    encoded = encode_split(selection.split, selection.dialogues, processor, selection.protocol)
    encoded = encoded.take(len(selection.examples))
    rows = predict(model, processor, encoded, batch_size)
    # Before scoring, which may be interrupted or run out of memory: replies can take hours.
    with folder.writing(replaced=[METRICS, REPORT]) as draft:
        write_predictions(draft / PREDICTIONS, rows, selection.examples)

    metrics = _score(rows, selection, processor.signature_fields(selection.protocol), encoder)
    metrics["learned"] = selection.learned
    metrics["settings"] = {
        "decoding": model.generation_config.to_diff_dict(),
        "seed": seed,
        "dtype": dtype,
        "concepts": processor.has_concepts,
    }
    samples = draw_samples(selection.examples, encoded, rows, processor, seed)
    report = render_report(name, metrics, selection.examples, rows, samples)
    with folder.writing() as draft:
        # A model's path may hold bytes that are no characters.
        (draft / REPORT).write_text(report, "utf-8", errors="replace")
        (draft / METRICS).write_text(json.dumps(metrics, indent=2) + "\n", "utf-8")
    return metrics


def _score(
    rows: Sequence[Row], selection: Selection, signed: dict[str, str], encoder: dict[str, str]
) -> dict[str, Any]:
    """`signed` and `encoder` are the processor's and BERTScore's fields of the signature."""
    signed = signed | {"protocol": selection.protocol}
    scores = score_predictions(rows, split=selection.split, **signed, **encoder)
    if encoder:
        texts = [row["prediction"] for row in rows], [row["reference"] for row in rows]
        scores["bertscore_f1"] = bertscore(*texts, encoder["bertscore_model"])
        scores["signature"] = scores.pop("signature")
    return scores
