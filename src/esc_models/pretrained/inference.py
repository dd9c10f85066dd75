"""A model laid out for writing replies, after which it can be neither trained nor saved."""

from typing import Any

import torch
from torch import Tensor, nn

from esc_models.hardware import has_bfloat16


class _PackedLinear(nn.Module):
    """Holds its weight in oneDNN's own layout, into which `nn.Linear` copies it at every call."""

    def __init__(self, layer: nn.Linear) -> None:
        super().__init__()
        self._weight = torch.ops.mkldnn._reorder_linear_weight(layer.weight.detach(), 4)
        self._bias = None if layer.bias is None else layer.bias.detach()

    def forward(self, states: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(states, self._weight, self._bias, "none", [], "")


def pack_for_inference(model: Any) -> None:
    """On a CPU in bf16, that copy takes half of a decoding step. Elsewhere nothing changes."""
    if not (model.device.type == "cpu" and model.dtype == torch.bfloat16):
        return
    if not (has_bfloat16(model.device) and torch.backends.mkldnn.is_available()):
        return
    for stack in (model.get_encoder(), model.get_decoder()):
        for name, layer in list(stack.named_modules()):
            if isinstance(layer, nn.Linear):
                stack.set_submodule(name, _PackedLinear(layer))
    model.set_output_embeddings(_PackedLinear(model.get_output_embeddings()))
