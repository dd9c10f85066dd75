"""A model laid out for writing replies, after which it can be neither trained nor saved."""

import gc
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

from esc_models.core.errors import InputError
from esc_models.core.hardware import has_bfloat16, has_vnni, return_freed_memory

logger = logging.getLogger(__name__)

_EARLY_INT8: ContextVar[bool] = ContextVar("early_int8", default=False)


class _PackedLinear(nn.Module):
    """Holds its weight in oneDNN's own layout.

    In bf16, `nn.Linear` copies it there at every call, which takes half of a decoding step.
    """

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 4)
        self._bias = None if layer.bias is None else layer.bias.detach()

    def forward(self, states: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(states, self._weight, self._bias, "none", [], "")


class _Int8Linear(nn.Module):
    """Multiplies in int8, with a scale for each output and each token, so none affects another."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight, scales = _to_int8(layer.weight.detach())
        self._weight, self._scales = weight.T, scales.T
        self._bias = scales.new_zeros(()) if layer.bias is None else layer.bias.detach()

    def forward(self, states: Tensor) -> Tensor:
        rows, scales = _to_int8(states.flatten(0, -2))
        products = torch._int_mm(rows, self._weight) * self._scales
        return torch.addcmul(self._bias, products, scales).view(*states.shape[:-1], -1)


class _Int8Weights(nn.Module):
    """Rounds the weights alone: a large model's states have outliers that int8 cannot hold."""

    # Past this many tokens, it is quicker to turn the weights back into floats, a block at a time.
    _FEW_TOKENS, _BLOCK = 12, 2**19

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        weight = layer.weight.detach()
        in_bfloat16 = has_bfloat16(weight.device)
        self._floats = torch.bfloat16 if in_bfloat16 else torch.float32
        self._rows = max(self._BLOCK * (4 if in_bfloat16 else 1) // layer.in_features, 1)
        self._weight = torch.empty_like(weight, dtype=torch.int8)
        self._scales = torch.empty(len(weight))
        for start in range(0, len(weight), self._rows):
            block = slice(start, start + self._rows)
            self._weight[block], self._scales[block, None] = _to_int8(weight[block].float())
        self._ones = torch.ones(len(weight), dtype=torch.bfloat16)
        self._bias = torch.zeros(()) if layer.bias is None else layer.bias.detach().float()

    def forward(self, states: Tensor) -> Tensor:
        rows = states.flatten(0, -2)
        # That kernel is fast in bf16 alone, and reads 16 features at a time.
        if len(rows) <= self._FEW_TOKENS and rows.size(1) % 16 == 0:
            rows = rows.bfloat16().contiguous()
            products = torch._weight_int8pack_mm(rows, self._weight, self._ones)
        else:
            columns, blocks = rows.T.to(self._floats), self._weight.split(self._rows)
            products = torch.cat([block.to(self._floats) @ columns for block in blocks])
            products = products.T.contiguous()
        return torch.addcmul(self._bias, products, self._scales).view(*states.shape[:-1], -1)


def _to_int8(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Whole numbers and a scale for each row. The scale of a row of zeros is zero."""
    scales = rows.abs().amax(1, True).div_(127)
    return (rows / scales).round_().to(torch.int8), scales


def pack_for_inference(model: Any, int8: bool = False) -> None:
    """Speed up the linear layers on a CPU: those of a bf16 or a large model, or any as `int8`."""
    model.in_int8 = int8
    if model.get_output_embeddings() is None:
        return
    packed: type[nn.Module]
    if int8:
        if model.device.type != "cpu":
            raise InputError(f"int8 weights are for a CPU, and the model is on {model.device}")
        if not (has_vnni() or model.is_large):
            logger.warning("This CPU lacks AVX-512 VNNI, so int8 may be slower than float32.")
        packed = _Int8Weights if model.is_large else _Int8Linear
    elif _gains_from_packing(model):
        packed = _PackedLinear
    else:
        return
    if model.is_large:
        gc.collect()  # peft's wrapper of a merged model is a cycle that holds all its weights
    for stack in model.stacks():
        # By name, so that each layer's memory is free once it is packed.
        names = [name for name, layer in stack.named_modules() if type(layer) is nn.Linear]
        for name in names:
            stack.set_submodule(name, packed(stack.get_submodule(name)))
            if model.is_large:
                return_freed_memory()
    model.set_output_embeddings(packed(model.get_output_embeddings()))
    if int8:
        model.float()


@contextmanager
def int8_as_merged(is_wanted: bool) -> Iterator[None]:
    """Have an adapter's layers packed as they are merged: a large model's, all at once, fill RAM.

    `pack_for_inference` then packs the rest.
    """
    token = _EARLY_INT8.set(is_wanted)
    try:
        yield
    finally:
        _EARLY_INT8.reset(token)


def merged_layer_packer() -> Callable[[Any, str], None] | None:
    return _pack_merged if _EARLY_INT8.get() else None


def _pack_merged(model: Any, name: str) -> None:
    layer = model.get_submodule(name)
    if type(layer) is nn.Linear and any(layer in stack.modules() for stack in model.stacks()):
        model.set_submodule(name, _Int8Weights(layer))
        return_freed_memory()


def _gains_from_packing(model: Any) -> bool:
    if model.device.type != "cpu" or not torch.backends.mkldnn.is_available():
        return False
    if model.dtype == torch.float32:
        return model.is_large
    return model.dtype == torch.bfloat16 and has_bfloat16(model.device)
