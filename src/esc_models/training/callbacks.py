"""What the models need from a training loop, as callbacks for the stock Trainer."""

from typing import Any

import torch
from accelerate.utils import gather, pad_across_processes
from peft import PeftModel
from peft.utils import ModulesToSaveWrapper
from torch import nn
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments
from transformers.trainer_pt_utils import LengthGroupedSampler

from esc_models.core.errors import InputError
from esc_models.data.processor import DialogueProcessor
from esc_models.training.arguments import check_arguments


class RepeatableOrder(TrainerCallback):
    """Gives a resumed run the batches that it would have had.

    The Trainer's sampler for `group_by_length` draws on the global generator, whose state at the
    start of the epoch is in no checkpoint.
    """

    def on_epoch_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        sampler = kwargs["train_dataloader"]
        while hasattr(sampler, "batch_sampler") and sampler.batch_sampler is not None:
            sampler = sampler.batch_sampler
        sampler = getattr(sampler, "sampler", None)
        if isinstance(sampler, LengthGroupedSampler):
            seed = args.seed if args.data_seed is None else args.data_seed
            sampler.generator = torch.Generator().manual_seed(seed + int(state.epoch or 0))


class EctgCallback(RepeatableOrder):
    """Refuses arguments or a processor that would spoil an ECTG run, before its first step."""

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        check_arguments(args)
        _check_processors(**kwargs)


class MemoryCallback(RepeatableOrder):
    """Writes the patterns of each step's replies, from all processes, into MODERN's bank.

    In a loop of your own, call `attach(model)` once and `write(model)` after each optimiser step.
    """

    def attach(self, model: nn.Module) -> None:
        """Have the model hand over its replies' patterns from now on."""
        modern = _unwrapped(model)
        in_adapter = isinstance(getattr(modern, "memory", None), ModulesToSaveWrapper)
        if hasattr(modern, "peft_config") and modern.config.use_memory and not in_adapter:
            raise InputError(
                "the adapter would be saved without MODERN's memory; wrap the model with "
                "esc_models.add_lora(model), which lists it in modules_to_save"
            )
        modern.pending_patterns = []

    def write(self, model: nn.Module) -> None:
        """Equations 6 and 7, for all patterns handed over since the last call."""
        modern = _unwrapped(model)
        for patterns, strategy_ids in modern.pending_patterns:
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                patterns = gather(pad_across_processes(patterns.float()))
                strategy_ids = gather(pad_across_processes(strategy_ids, pad_index=-100))
            modern.memory.write(patterns, strategy_ids)
        modern.pending_patterns.clear()

    def on_train_begin(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        check_arguments(args)
        _check_processors(**kwargs)
        self.attach(kwargs["model"])

    def on_step_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        self.write(kwargs["model"])

    def on_train_end(
        self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **kwargs: Any
    ) -> None:
        _unwrapped(kwargs["model"]).pending_patterns = None


def _check_processors(model: Any, processing_class: Any, train_dataloader: Any, **_: Any) -> None:
    for processor in (processing_class, getattr(train_dataloader.collate_fn, "processor", None)):
        if isinstance(processor, DialogueProcessor):
            processor.check_matches(_unwrapped(model).config)


def _unwrapped(model: Any) -> Any:
    if isinstance(model, nn.parallel.DistributedDataParallel):
        model = model.module
    return model.get_base_model() if isinstance(model, PeftModel) else model
