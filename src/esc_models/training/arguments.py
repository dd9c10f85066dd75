"""The Trainer's settings that would spoil a run silently, or fail far into it."""

from collections.abc import Sequence

from transformers import Seq2SeqTrainingArguments, TrainingArguments

from esc_models.core.errors import InputError

# ReplyMetrics' scores, and whether more of each is better.
STRATEGY_SCORES = {
    "strategy_accuracy": True,
    "strategy_macro_f1": True,
    "strategy_weighted_f1": True,
    "preference_bias": False,
}
CONCEPT_SCORES = {"concept_precision": True, "concept_recall": True}
LOSS_SCORES = {"perplexity": False, **STRATEGY_SCORES, **CONCEPT_SCORES}
TEXT_SCORES = dict.fromkeys(
    ("bleu1", "bleu2", "bleu3", "bleu4", "rouge_l", "cider", "dist1", "dist2"), True
)
SCORES = {"loss": False, **LOSS_SCORES, **TEXT_SCORES}

_AT_LEAST = {
    "per_device_train_batch_size": 1,
    "per_device_eval_batch_size": 1,
    "gradient_accumulation_steps": 1,
    "dataloader_num_workers": 0,
    "seed": 0,
}
# These would bypass the run's metrics, its decoding settings, or the way it saves its result.
_UNSUPPORTED = {
    "batch_eval_metrics": False,
    "eval_do_concat_batches": True,
    "generation_config": None,
}


def best_metric(args: TrainingArguments) -> str:
    return (args.metric_for_best_model or "loss").removeprefix("eval_")


def check_arguments(args: TrainingArguments) -> None:
    if args.n_gpu > 1:
        raise InputError(
            "DataParallel would lose a memory's patterns and what rows share; for several GPUs "
            "start the run with torchrun, or choose one with CUDA_VISIBLE_DEVICES"
        )
    if args.label_smoothing_factor:
        raise InputError(
            "label_smoothing_factor makes the Trainer drop the strategy, pattern or concept "
            "losses; leave it at 0"
        )
    metric, generates = best_metric(args), getattr(args, "predict_with_generate", False)
    if generates and metric in LOSS_SCORES:
        raise InputError(
            f"with predict_with_generate the Trainer gives text metrics and no {metric}; switch "
            "it off, or choose another metric_for_best_model, such as cider"
        )
    if args.metric_for_best_model and metric in SCORES and args.greater_is_better != SCORES[metric]:
        raise InputError(
            f"the worst checkpoint by {metric} would be kept; "
            f"set greater_is_better to {SCORES[metric]}"
        )


def check_for_recipe(args: Seq2SeqTrainingArguments, loss_scores: Sequence[str]) -> None:
    """What holds for a recipe's run, beyond `check_arguments`."""
    for name, least in _AT_LEAST.items():
        if getattr(args, name) < least:
            raise ValueError(f"{name} must be at least {least}")
    if args.max_steps < 1 and args.num_train_epochs <= 0:
        raise ValueError("there is nothing to train; set num_train_epochs or max_steps")
    for name, default in _UNSUPPORTED.items():
        if getattr(args, name) != default:
            raise ValueError(f"{name} is not supported in a recipe")
    if best_metric(args) not in (scores := ["loss", *loss_scores, *TEXT_SCORES]):
        raise ValueError(f"metric_for_best_model must be one of {', '.join(scores)}")
    if best_metric(args) in TEXT_SCORES and not args.predict_with_generate:
        raise ValueError(f"choosing by {best_metric(args)} needs --predict_with_generate")
    check_arguments(args)
