"""`esc-models train` for a chat model on an x86 CPU without bf16, its frozen layers in int8.

python scripts/train_in_int8.py modern-chat --output_dir runs/modern-chat

It is a script because torch has deprecated the quantised tensors that its int8 kernels take.
"""

import sys
from contextlib import contextmanager
from functools import partial
from unittest.mock import patch

import torch
from scipy.linalg import hadamard
from torch import nn
from transformers import Seq2SeqTrainer

from esc_models.cli import main
from esc_models.core.lora import frozen_in_bfloat16

BLOCK = 64
ROTATION = torch.tensor(hadamard(BLOCK), dtype=torch.float32) / BLOCK**0.5


def rotated(rows):
    """Spreads each outlier over its block. Done to both factors, it leaves their product as is."""
    if rows.size(1) % BLOCK:
        return rows.clone(memory_format=torch.contiguous_format)
    return (rows.reshape(-1, BLOCK) @ ROTATION).view(rows.shape)


def largest(rows):
    return torch.maximum(rows.amax(1), -rows.amin(1)).clamp_(min=1e-20)


def packed(weight):
    weight = rotated(weight.contiguous().float())
    scales = largest(weight) / 127
    zeros = torch.zeros(len(weight), dtype=torch.long)
    whole = torch.quantize_per_channel(weight, scales.double(), zeros, 0, torch.qint8)
    return torch.ops.quantized.linear_prepack(whole, None)


def times(rows, weight):
    rows = rotated(rows)
    scales = largest(rows)[:, None]
    # In seven bits, or AVX2's sums would overflow.
    return torch.ops.quantized.linear_dynamic(rows.div_(scales), weight, True).mul_(scales)


class Product(torch.autograd.Function):
    @staticmethod
    def forward(context, rows, weight, transposed):
        context.transposed = transposed
        return times(rows, weight)

    @staticmethod
    def backward(context, gradient):
        return times(gradient, context.transposed), None, None


def linear(weight, transposed, bias, states):
    out = Product.apply(states.flatten(0, -2), weight, transposed)
    out = out if bias is None else out + bias
    return out if states.dim() == 2 else out.view(*states.shape[:-1], -1)


@contextmanager
def frozen_in_int8(model):
    layers = [m for m in model.modules() if type(m) is nn.Linear and not m.weight.requires_grad]
    with frozen_in_bfloat16(model):  # which halves the memory of the weights that lie idle
        for layer in layers:
            both = packed(layer.weight), packed(layer.weight.T)
            layer.forward = partial(linear, *both, layer.bias)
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
