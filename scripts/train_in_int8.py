"""`esc-models train` on a CPU with AVX2 and no bf16, with the frozen layers in int8.

python scripts/train_in_int8.py modern-chat --output_dir runs/modern-chat

It compiles `int8_products.c` with GCC. Each product is off by about 2%, which training bears.
"""

import ctypes
import subprocess
import sys
from contextlib import contextmanager
from functools import cache, cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import torch
from torch import nn
from torch.nn.functional import pad
from transformers import Seq2SeqTrainer

from esc_models.cli import main
from esc_models.core.lora import frozen_in_bfloat16

BLOCK, ROWS, COLUMNS = 128, 6, 16
FLAGS = "-O3", "-mavx2", "-mfma", "-fopenmp", "-fno-strict-aliasing", "-shared", "-fPIC"


@cache
def library():
    with TemporaryDirectory() as folder:
        source, built = Path(__file__).with_name("int8_products.c"), f"{folder}/products.so"
        subprocess.run(["gcc", *FLAGS, source, "-o", built, "-lm"], check=True)
        return ctypes.CDLL(built)


def call(name, *arguments):
    words = (a.data_ptr() if torch.is_tensor(a) else a for a in arguments)
    return getattr(library(), name)(*map(ctypes.c_void_p, words))


def in_blocks(rows):
    missing = -rows.size(-1) % BLOCK
    return (pad(rows, (0, missing)) if missing else rows).detach().float().contiguous()


class Packed:
    def __init__(self, weight, bias=None):
        weight = in_blocks(weight)
        self.outputs, self.blocks = len(weight), weight.size(1) // BLOCK
        groups = -(-self.outputs // COLUMNS)
        self.weight = torch.zeros(groups, self.blocks, call("weights_size"), dtype=torch.uint8)
        call("pack", weight, self.outputs, self.blocks, self.weight)
        self.bias = torch.zeros(groups * COLUMNS)
        self.bias[: self.outputs] = 0 if bias is None else bias

    def __call__(self, states):
        rows, out = states[..., 0].numel(), torch.empty(*states.shape[:-1], self.outputs)
        room = torch.zeros(-(-rows // ROWS), self.blocks, call("rows_size"), dtype=torch.uint8)
        factors = in_blocks(states), rows, self.blocks, room, self.weight
        call("multiply", *factors, self.bias, self.outputs, out)
        return out


class Int8Linear:
    def __init__(self, layer):
        self.layer, self.forward = layer, Packed(layer.weight, layer.bias)

    @cached_property
    def backward(self):
        return Packed(self.layer.weight.T)

    def __call__(self, states):
        return Product.apply(states, self)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, states, linear):
        context.linear = linear
        return linear.forward(states)

    @staticmethod
    def backward(context, gradient):
        return context.linear.backward(gradient), None


@contextmanager
def frozen_in_int8(model):
    layers = [m for m in model.modules() if type(m) is nn.Linear and not m.weight.requires_grad]
    with frozen_in_bfloat16(model):  # which halves the memory of the weights that lie idle
        for layer in layers:
            layer.forward = Int8Linear(layer)
        try:
            yield
        finally:
            for layer in layers:
                del layer.forward


class Int8Trainer(Seq2SeqTrainer):
    def train(self, *arguments, **options):
        with frozen_in_int8(self.model):
            return super().train(*arguments, **options)


if __name__ == "__main__":
    with patch("esc_models.training.run.Seq2SeqTrainer", Int8Trainer):
        sys.exit(main(["train", *sys.argv[1:], "--use_cpu=true", "--bf16=false"]))
