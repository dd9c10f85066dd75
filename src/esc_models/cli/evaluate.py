"""Score a model on a corpus, writing metrics.json and predictions.jsonl."""

import argparse
import json
import logging
from pathlib import Path

from esc_models.cli.layout_options import add_layout_arguments, read_layout
from esc_models.cli.options import add_model_arguments, open_model, positive
from esc_models.cli.report import print_scores
from esc_models.cli.score import add_bertscore_argument
from esc_models.data.corpus import (
    EMPATHETIC_DIALOGUES,
    Corpus,
    held_positions,
    hold_out,
    open_corpus,
)
from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import PROTOCOLS, cut_examples
from esc_models.data.splits import parse_split
from esc_models.errors import InputError
from esc_models.evaluation.bertscore import bertscore, bertscore_signature
from esc_models.evaluation.prediction_file import write_predictions
from esc_models.files import staged

logger = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--output_dir", metavar="DIR", type=Path, required=True)
    parser.add_argument(
        "--data",
        metavar="PATH",
        help="a corpus's path or name, or a Hub dataset's "
        "(default: ESConv for MODERN, EmpatheticDialogues for ECTG)",
    )
    parser.add_argument(
        "--split", help="train, validation or test (default: test, else validation, else all)"
    )
    parser.add_argument("--protocol", choices=PROTOCOLS, default="merged")
    parser.add_argument("--limit", metavar="N", type=positive, help="only the first N examples")
    parser.add_argument("--batch_size", metavar="N", type=positive, default=32)
    add_bertscore_argument(parser)
    add_layout_arguments(parser)


def run(options: argparse.Namespace) -> None:
    from esc_models.data.loading import encode_split
    from esc_models.ectg.processing import EctgProcessor
    from esc_models.evaluation.scoring import predict, score_predictions
    from esc_models.hardware import keep_freed_memory

    keep_freed_memory()
    model, processor = open_model(options, for_scores=True)
    signed = bertscore_signature(options.bertscore) if options.bertscore else {}
    is_ectg = isinstance(processor, EctgProcessor)
    data = EMPATHETIC_DIALOGUES if options.data is None and is_ectg else options.data
    corpus = open_corpus(data, options.protocol, read_layout(options))
    split, dialogues = _choose_split(corpus, options.split)
    held = _held_out(dialogues) if split == "train" and options.split is None else set()
    options.output_dir.mkdir(parents=True, exist_ok=True)
    if options.limit:
        dialogues = _enough(dialogues, options.protocol, options.limit)
    examples = encode_split(split, dialogues, processor, options.protocol)
    examples = examples.take(min(options.limit or len(examples), len(examples)))
    rows = predict(model, processor, examples, options.batch_size)
    signed |= {
        "protocol": options.protocol,
        "split": split,
        "vocabulary": processor.vocabulary_digest,
    }
    if not is_ectg and processor.show_strategies and options.protocol != "paper":
        signed["earlier_strategies"] = "shown"
    scores = score_predictions(rows, **signed)
    if options.bertscore:
        texts = [row["prediction"] for row in rows], [row["reference"] for row in rows]
        scores["bertscore_f1"] = bertscore(*texts, options.bertscore)
        scores["signature"] = scores.pop("signature")
    if unseen := [row for row in rows if row["id"].partition(":")[0] in held]:
        signed = {k: v for k, v in signed.items() if not k.startswith("bertscore")}
        scores["held_out"] = score_predictions(unseen, **signed | {"split": "validation"})
    settings = {
        "decoding": model.generation_config.to_diff_dict(),
        "seed": options.seed,
        "dtype": "int8" if options.dtype == "int8" else str(model.dtype).removeprefix("torch."),
        "concepts": is_ectg or processor.knowledge.concepts is not None,
    }
    cut = [e for dialogue in dialogues for e in cut_examples(dialogue, options.protocol)]
    write_predictions(options.output_dir / "predictions.jsonl", rows, cut[: len(rows)])
    with staged(options.output_dir / "metrics.json") as draft:
        draft.write_text(json.dumps(scores | {"settings": settings}, indent=2) + "\n", "utf-8")
    print_scores(scores | {f"held_out_{n}": v for n, v in scores.get("held_out", {}).items()})


def _choose_split(corpus: Corpus, asked: str | None) -> tuple[str, list[Dialogue]]:
    if asked is None:
        split = list(corpus)[-1]
        if split == "validation":
            logger.info("The corpus has no test split, so its validation split is scored")
    else:
        split = parse_split(asked, "--split")
    if split == "validation" and "train" in corpus:
        corpus = hold_out(corpus)  # the dialogues that training held out, if it had to
    if split not in corpus:
        raise InputError(f"the corpus has no {split} split; --split can be {', '.join(corpus)}")
    return split, corpus[split]


def _held_out(dialogues: list[Dialogue]) -> set[str]:
    """A corpus without splits may be the model's training data, or a test set; serve both."""
    if len(dialogues) < 2:
        return set()
    held = {dialogues[position].id for position in held_positions(dialogues)}
    logger.warning(
        "Scoring the whole corpus, which has no splits. If the model was trained on it, go by the "
        "held_out figures: they are of the %d of %d dialogues that training holds out, which "
        "--split validation scores alone.",
        *(len(held), len(dialogues)),
    )
    return held


def _enough(dialogues: list[Dialogue], protocol: str, examples: int) -> list[Dialogue]:
    """The first dialogues that hold that many examples, so that no others are annotated."""
    for number, dialogue in enumerate(dialogues, 1):
        examples -= len(cut_examples(dialogue, protocol))
        if examples <= 0:
            return dialogues[:number]
    return dialogues
