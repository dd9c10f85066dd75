"""A recipe from start to checkpoint, with the stock Seq2SeqTrainer."""

import hashlib
import math
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

from datasets import Dataset, DatasetDict
from transformers import (
    GenerationConfig,
    ProgressCallback,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    set_seed,
)

from esc_models.core.decoding import set_decoding
from esc_models.core.errors import InputError
from esc_models.core.files import telling_full_disk
from esc_models.core.hardware import running_on
from esc_models.core.lora import add_lora, frozen_in_bfloat16
from esc_models.data.corpus import Corpus, hold_out, open_corpus
from esc_models.data.learned import Learned
from esc_models.data.loading import fit_and_encode
from esc_models.data.processor import DialogueCollator
from esc_models.data.protocols import cut_examples
from esc_models.training.arguments import CONCEPT_SCORES, STRATEGY_SCORES, best_metric
from esc_models.training.checkpoints import CheckpointKeeper
from esc_models.training.folder import RunFolder
from esc_models.training.reading import recipe_settings
from esc_models.training.recipe import Recipe
from esc_models.training.reply_metrics import ReplyMetrics
from esc_models.training.resuming import learned_so_far, restore, resume
from esc_models.training.saving import describe_run, save_run


def train(
    recipe: Recipe, args: Seq2SeqTrainingArguments, overwrite: bool = False
) -> dict[str, float]:
    """Train, or go on with an unfinished run. Returns the final scores on validation."""
    set_decoding(GenerationConfig(), recipe.decoding)
    # The Trainer uploads nothing here, and would pickle the token into every checkpoint.
    args.hub_token = None
    folder = RunFolder(args.output_dir)
    is_first = args.process_index == 0
    with running_on(args.device), folder.held() if is_first else nullcontext():
        if is_first:
            folder.check_usable(recipe.inputs, overwrite, resume=bool(args.resume_from_checkpoint))
        return _train(recipe, args, folder, overwrite)


def _train(
    recipe: Recipe, args: Seq2SeqTrainingArguments, folder: RunFolder, overwrite: bool
) -> dict[str, float]:
    with args.main_process_first(local=False):
        corpus, holds_out = _read_corpus(recipe)
        knowledge = recipe.open_knowledge()
        settings = _settings(recipe, args, corpus) | {"detector or graph": knowledge.digest}
        checkpoint = folder.resume_point(settings, args.resume_from_checkpoint, overwrite)
        earlier = learned_so_far(checkpoint, corpus, holds_out) if checkpoint else Learned()
        knowledge = recipe.suit(corpus["train"], knowledge)
        _check_metric(recipe, args, corpus)
        built = recipe.with_backbones(corpus["train"], args.seed)
        processor = built.new_processor(knowledge)
        processor, data = fit_and_encode(
            corpus, processor, recipe.protocol, recipe.skip_crowd_talk, recipe.abrupt_openings
        )
        if args.resume_from_checkpoint:  # which goes on whatever the data was
            processor.learned |= earlier
        data["validation"] = _validation(recipe, args, processor, data["validation"])
    trainer = _trainer(built, args, processor, data)
    if checkpoint:
        restore(trainer.model, checkpoint)
    run = describe_run(trainer, recipe, corpus)
    # All must have seen the folder as it was.
    trainer.accelerator.wait_for_everyone()
    if trainer.is_world_process_zero():
        folder.begin(settings, resuming=checkpoint is not None)
        trainer.add_callback(CheckpointKeeper(folder, args, run))
    in_bfloat16 = args.bf16 and recipe.lora_rank
    with (
        frozen_in_bfloat16(trainer.model) if in_bfloat16 else nullcontext(),
        telling_full_disk(folder.path),
        _closing_progress_bar(trainer),
    ):
        if checkpoint:
            resume(trainer, checkpoint)
        else:
            trainer.train()
    recipe.finish(trainer.model, data["train"])
    scores = _scores(trainer.evaluate())
    if not math.isfinite(scores["loss"]):
        raise InputError("training diverged, so no model is saved; try a lower --learning_rate")
    if trainer.is_world_process_zero():
        with folder.finishing() as draft:
            save_run(trainer, recipe, run, scores, draft)
        if not recipe.keep_checkpoints:
            folder.remove_checkpoints()
    return scores


@contextmanager
def _closing_progress_bar(trainer: Seq2SeqTrainer) -> Iterator[None]:
    """The Trainer leaves it open when it fails, and our message would follow on the bar's line."""
    try:
        yield
    except BaseException:
        progress = trainer.pop_callback(ProgressCallback)
        if progress and progress.training_bar is not None:
            progress.training_bar.close()
        raise


def _read_corpus(recipe: Recipe) -> tuple[Corpus, bool]:
    """The two splits that training has a use for, and whether validation had to be held out."""
    stated = open_corpus(recipe.data, recipe.protocol, recipe.layout)
    corpus = hold_out(stated, recipe.inherited.learned if recipe.fine_tunes else None)
    return {split: corpus[split] for split in ("train", "validation")}, "validation" not in stated


def _check_metric(recipe: Recipe, args: Seq2SeqTrainingArguments, corpus: Corpus) -> None:
    """The Trainer would miss the score only at its first evaluation."""
    metric = best_metric(args)

    def strategies(split: str) -> set[str | None]:
        return {e.strategy for d in corpus[split] for e in cut_examples(d, recipe.protocol)}

    if metric in STRATEGY_SCORES and not (strategies("train") & strategies("validation")) - {None}:
        raise InputError(
            f"no validation reply has a strategy of the training split, so there is no {metric} "
            "to choose a model by; pass --metric_for_best_model perplexity"
        )
    if metric in CONCEPT_SCORES and metric not in recipe.loss_scores:
        raise InputError(
            f"without a graph there is no {metric}; pass --metric_for_best_model perplexity"
        )


def _settings(recipe: Recipe, args: Seq2SeqTrainingArguments, corpus: Corpus) -> dict[str, Any]:
    """What an unfinished run must share with this one to be the same run."""
    digest = hashlib.sha256()
    for dialogue in (*corpus["train"], *corpus["validation"]):
        digest.update(repr(dialogue).encode())
    own = {"data": digest.hexdigest(), "number of processes": args.world_size}
    return recipe_settings(recipe, args) | own


def _validation(
    recipe: Recipe, args: Seq2SeqTrainingArguments, processor: Any, examples: Dataset
) -> Dataset:
    """The examples that the Trainer scores, packed unless it is to write a reply for each."""
    wanted = recipe.max_validation_examples or len(examples)
    if not recipe.packs_replies or args.predict_with_generate:
        return examples if wanted >= len(examples) else examples.shuffle(seed=0).take(wanted)
    # A random sample of examples would have nothing to share.
    return Dataset.from_list(list(processor.pack(examples.take(min(wanted, len(examples))))))


def _trainer(
    recipe: Recipe, args: Seq2SeqTrainingArguments, processor: Any, data: DatasetDict
) -> Seq2SeqTrainer:
    set_seed(args.seed)
    model = recipe.new_model(processor)
    try:
        trainer = Seq2SeqTrainer(
            add_lora(model, recipe.lora_rank) if recipe.lora_rank else model,
            args,
            train_dataset=data["train"],
            eval_dataset=data["validation"],
            processing_class=processor,
            data_collator=DialogueCollator(processor),
            compute_metrics=ReplyMetrics(processor, meteor=False),
            callbacks=[recipe.callback()],
        )
        # The Trainer checks its optimiser's settings only once it trains.
        trainer.create_optimizer()
    except (ValueError, TypeError, RuntimeError, ImportError) as error:
        raise InputError(f"the Trainer refuses these arguments: {error}") from error
    return trainer


def _scores(metrics: dict[str, float]) -> dict[str, float]:
    """The Trainer's metrics without its timings."""
    timings = ("epoch", "runtime", "_per_second", "_time")
    return {
        name.removeprefix("eval_"): value
        for name, value in metrics.items()
        if not name.endswith(timings)
    }
