"""What MODERN needs from a training loop."""

from typing import Any

import torch
from accelerate.utils import gather, pad_across_processes
from torch import nn

from esc_models.training.callbacks import RunCallback, unwrapped


class MemoryCallback(RunCallback):
    """Writes the patterns of each step's replies, from all processes, into MODERN's bank.

    In a loop of your own, call `attach(model)` once and `write(model)` after each optimiser step.
    """

    def attach(self, model: nn.Module) -> None:
        """Have the model hand over its replies' patterns from now on."""
        unwrapped(model).memory.release()

    def write(self, model: nn.Module) -> None:
        """Equations 6 and 7, for all patterns handed over since the last call."""
        memory = unwrapped(model).memory
        for patterns, strategy_ids in memory.release():
            if torch.distributed.is_available() and torch.distributed.is_initialized():
                patterns = gather(pad_across_processes(patterns.float()))
                strategy_ids = gather(pad_across_processes(strategy_ids, pad_index=-100))
            memory.write(patterns, strategy_ids)

    def on_train_begin(self, *args: Any, **kwargs: Any) -> None:
        super().on_train_begin(*args, **kwargs)
        self.attach(kwargs["model"])

    def on_step_end(self, *args: Any, **kwargs: Any) -> None:
        self.write(kwargs["model"])

    def on_train_end(self, *args: Any, **kwargs: Any) -> None:
        unwrapped(kwargs["model"]).memory.release(keep_holding=False)
