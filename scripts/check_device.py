"""Check that all three models train, resume and reply on a device, then run `bench` there.

It needs no network, since all weights are random. It prints Markdown, and exits with 1 on a fault.
"""

import argparse
import math
import sys
import traceback
import warnings
from contextlib import contextmanager, redirect_stdout, suppress
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from tabulate import tabulate
from transformers import Seq2SeqTrainer

from esc_models import add_lora, cli, load_pretrained
from esc_models.cli.options import add_device_argument, on_its_device
from esc_models.core.hardware import best_device
from esc_models.data.corpus import hold_out, open_corpus
from esc_models.data.loading import fit_and_encode
from esc_models.data.processor import DialogueCollator
from esc_models.serving.pipeline import pipeline_of
from esc_models.training.reading import read_recipe
from esc_models.training.run import train

STEPS = 8
SMALL = (
    f"--backbone=tiny-random --max_steps={STEPS} --warmup_steps=0 --learning_rate=3e-3 "
    "--save_strategy=steps --save_steps=5 --eval_strategy=no --load_best_model_at_end=no "
    "--per_device_train_batch_size=2 --gradient_accumulation_steps=1 --max_validation_examples=8 "
    # Two precisions' kernels draw other masks from one seed.
    "--dropout=0 --attention_dropout=0 --activation_dropout=0 --disable_tqdm=yes"
)
MODERN = "--data=bundled-sample --conceptnet=bundled-sample --use_emotions=no --memory_slots=32"
RECIPES = {
    "modern-gpu": f"{MODERN} --max_source_length=256",
    "modern-cpu": f"{MODERN} --max_source_length=256 --lora_skipped_layers=0",
    "modern-chat": f"{MODERN} --max_source_length=384 --system_prompt=Listen. --memory_layer=1",
    "ectg-cpu": "--data=bundled-empathetic-sample --encoder=tiny-random --use_spans=no",
}
MESSAGES = ["Hello", "I lost my job last week and I am scared.", "My dog is ill.", "I passed!"]


def require(holds, fault):
    if not holds:
        raise AssertionError(fault)


@contextmanager
def steps_taken(interrupt_after=None):
    taken, step = [], Seq2SeqTrainer.training_step

    def counted(trainer, *arguments, **options):
        if len(taken) == interrupt_after:
            raise InterruptedError
        taken.append(trainer.state.global_step)
        return step(trainer, *arguments, **options)

    with patch.object(Seq2SeqTrainer, "training_step", counted):
        yield taken


@contextmanager
def waits_counted(device):
    """Only CUDA tells of them."""
    waits = []
    if device.type != "cuda":
        yield None
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield waits
        finally:
            torch.cuda.set_sync_debug_mode("default")
    waits += [w for w in caught if "called a synchronizing" in str(w.message)]


class Checks:
    """Of one recipe, on a tiny backbone. Each gives its cell of the table, or raises."""

    def __init__(self, name, folder):
        self.name, self.folder, self.device = name, folder, best_device()

    def read(self, run, *flags):
        flags = [*SMALL.split(), *RECIPES[self.name].split(), *flags]
        return read_recipe(self.name, [*flags, f"--output_dir={self.folder / run}"])

    def train(self, run, *flags):
        return train(*self.read(run, *flags))["loss"]

    @cached_property
    def loss(self):
        return self.train("float32", "--bf16=no")

    @cached_property
    def first_loss(self):
        return self.train("untrained", "--bf16=no", "--max_steps=1", "--learning_rate=0")

    def like_float32(self, loss, tolerance):
        """How far the validation loss fell, against its fall in an unbroken run in float32."""
        fall, wanted = self.first_loss - loss, self.first_loss - self.loss
        require(abs(fall - wanted) < tolerance * wanted, f"it fell {fall:.4f}, not {wanted:.4f}")
        return f"{fall / wanted:.1%} of the fall in loss"

    def bf16(self):
        if self.device.type == "cuda" and not torch.cuda.is_bf16_supported():
            return None
        return self.like_float32(self.train("bf16", "--bf16"), 0.1)

    def fp16(self):
        if self.device.type == "cpu":
            return None
        # The loss scaler skips its first steps if they overflow.
        return self.like_float32(self.train("fp16", "--fp16"), 0.6)

    def resuming(self):
        with suppress(InterruptedError), steps_taken(interrupt_after=6):
            self.train("resumed", "--bf16=no")
        with steps_taken() as taken:
            loss = self.train("resumed", "--bf16=no")
        require(taken == [5, 6, 7], f"it went on with steps {taken}")
        return self.like_float32(loss, 0.01)

    @cached_property
    def step(self):
        """A new model after one step as the Trainer takes it, its batch, and the host's waits."""
        recipe, arguments = self.read("step")
        corpus = hold_out(open_corpus(recipe.data, recipe.protocol))
        recipe = recipe.with_backbones(corpus["train"], arguments.seed)
        processor = recipe.new_processor(recipe.open_knowledge())
        processor, data = fit_and_encode(corpus, processor, recipe.protocol)
        model = recipe.new_model(processor)
        model = add_lora(model, recipe.lora_rank) if recipe.lora_rank else model
        model.to(self.device).train()
        rows = DialogueCollator(processor)(list(data["train"].take(2)))
        batch = {name: tensor.to(self.device) for name, tensor in rows.items()}
        optimiser = torch.optim.AdamW(model.parameters(), fused=True)
        callback = recipe.callback()
        if has_bank := hasattr(model, "memory"):
            callback.attach(model)
        with waits_counted(self.device) as waits:
            with torch.autocast(self.device.type, torch.bfloat16, arguments.bf16):
                loss = model(**batch).loss
            loss.backward()
            optimiser.step()
            if has_bank:
                callback.write(model)
        require(math.isfinite(loss.item()), f"a loss of {loss.item()}")
        return model, rows, waits

    def bank(self):
        model, rows, _ = self.step
        if not hasattr(model, "memory"):
            return None
        labels, memory = rows["strategy_labels"].flatten(), model.memory
        wanted = labels[labels >= 0].bincount(minlength=len(memory.filled))
        written = (memory.patterns.abs().sum(2) > 0).sum(1)
        require(
            memory.filled.tolist() == written.tolist() == wanted.tolist(),
            f"{written.tolist()} patterns for {wanted.tolist()} replies",
        )
        return f"{wanted.sum()} patterns"

    def waits(self):
        if (waits := self.step[2]) is None:
            return None
        places = sorted({f"{Path(wait.filename).name}:{wait.lineno}" for wait in waits})
        require(not waits or self.name != "modern-gpu", f"the host waits at {', '.join(places)}")
        return len(waits)

    def trained(self):
        require(math.isfinite(self.loss), "training in float32 diverged")
        return load_pretrained(self.folder / "float32")

    def replies(self):
        """A batch on the device, against the CPU's one by one."""

        def written(device, batch_size):
            model, processor = self.trained()
            support = pipeline_of(model.to(device), processor)
            options = {"guard": None, "min_new_tokens": 8, "max_new_tokens": 8}
            return [row[0]["generated_text"] for row in support(MESSAGES, batch_size, **options)]

        ours, wanted = written(self.device, len(MESSAGES)), written("cpu", 1)
        require(ours == wanted and any(wanted), f"{ours} against {wanted}")
        return f"{len(ours)} equal"


CHECKS = {
    "Training in bf16, against float32": Checks.bf16,
    "Training in fp16, against float32": Checks.fp16,
    "Resuming, against an unbroken run": Checks.resuming,
    "The bank after a step": Checks.bank,
    "Waits for the host in a step": Checks.waits,
    "Replies, against the CPU's": Checks.replies,
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    add_device_argument(parser)
    faults = []

    def cell(check, checks):
        try:
            with redirect_stdout(sys.stderr):
                return check(checks)
        except Exception as error:  # the other cells are still worth their machine's time
            traceback.print_exc()
            faults.append(error)
            return f"**failed**: {str(error).partition(chr(10))[0]:.100}"

    with on_its_device(parser.parse_args(arguments)), TemporaryDirectory() as folder:
        if best_device().type == "cuda" and torch.cuda.device_count() > 1:
            parser.error("training takes one GPU; choose it with CUDA_VISIBLE_DEVICES")
        columns = [Checks(name, Path(folder, name)) for name in RECIPES]
        rows = [[title, *(cell(check, c) for c in columns)] for title, check in CHECKS.items()]
        print(tabulate(rows, ["", *RECIPES], "github", missingval="-"), "\n\n```", flush=True)
        status = cli.main(["bench", "--quick"])
        print("```")
    return int(bool(faults or status))


if __name__ == "__main__":
    sys.exit(main())
