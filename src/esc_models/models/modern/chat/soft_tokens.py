"""How the memory reads a backbone's states and writes into them, whatever its architecture."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear

from esc_models.core.errors import InputError

Edit = Callable[[Tensor], Tensor]

# Each thread's own, since one model may serve many.
_EDIT: ContextVar[Edit | None] = ContextVar("edit", default=None)


def decoder_layers(backbone: Any) -> tuple[str, nn.ModuleList]:
    """Their name within the backbone, and the layers."""
    count, own = backbone.config.get_text_config().num_hidden_layers, backbone.get_decoder()
    for layers in own.modules():
        if isinstance(layers, nn.ModuleList) and len(layers) == count:
            return next(name for name, m in backbone.named_modules() if m is layers), layers
    raise InputError(f"{type(backbone).__name__} has no list of its {count} layers")


def open_to_edits(layer: nn.Module) -> None:
    # A fine-tuned model takes over its checkpoint's layers, which are open already.
    if not hasattr(layer, "edit_hook"):
        vars(layer)["edit_hook"] = layer.register_forward_pre_hook(_edit_input, with_kwargs=True).id


@contextmanager
def editing(edit: Edit) -> Iterator[None]:
    """Pass the states that enter the opened layer, [batch, length, hidden], through `edit`."""
    token = _EDIT.set(edit)
    try:
        yield
    finally:
        _EDIT.reset(token)


def _edit_input(layer: nn.Module, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    if (edit := _EDIT.get()) is None:
        return None
    if args:
        return (edit(args[0]), *args[1:]), kwargs
    return args, kwargs | {"hidden_states": edit(kwargs["hidden_states"])}


def columns_of(places: Tensor, count: int) -> Tensor:
    """[turns] -> [turns, count], the columns that end at each place."""
    return places[:, None] + torch.arange(1 - count, 1, device=places.device)


def with_soft_tokens(states: Tensor, soft: Tensor, rows: Tensor, places: Tensor) -> Tensor:
    """Add `soft` [turns, count, hidden], in units of each state's own size.

    A turn's tokens end at its place in its row. Those that lie outside `states` are passed over.
    """
    columns = columns_of(places, soft.size(1))
    inside = (columns >= 0) & (columns < states.size(1))
    where = rows[:, None].expand_as(columns), columns.where(inside, 0)
    size = states[where].detach().float().square().mean(-1, keepdim=True).sqrt()
    added = soft.to(size.device) * size * inside[..., None]
    return states.index_put(where, added.to(states.dtype), accumulate=True)


class Reader(nn.Module):
    """A backbone's states [n, *shape] -> the memory's [n, *shape[:-1], width].

    Most of such a state is the same whatever was said, and a few features dwarf the rest. So each
    is first standardised, by the moments of all that it has been trained on. That would also blow
    up a gradient, so none goes back to the backbone.
    """

    moments: Tensor

    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.project = nn.Linear(shape[-1], width)
        # The count, the sum and the sum of squares.
        self.moments = nn.Buffer(torch.zeros(3, *shape, dtype=torch.float32))

    def forward(self, states: Tensor) -> Tensor:
        states = layer_norm(states.detach().float(), states.shape[-1:])
        count, total, squares = self.moments
        mean = total / (count + 1)
        spread = ((squares + 1) / (count + 1) - mean.square()).clamp(min=1e-6).sqrt()
        projected = self.project(((states - mean) / spread).to(self.project.weight.dtype))
        if self.training and torch.is_grad_enabled():
            self.moments += torch.stack([states**power for power in range(3)]).sum(1)
        return layer_norm(projected, projected.shape[-1:])


class Writer(nn.Module):
    """m [turns, width] -> soft tokens [turns, count, hidden]. It starts at zero."""

    def __init__(self, width: int, count: int, hidden: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(count * hidden, width))
        self.count = count

    def forward(self, m: Tensor) -> Tensor:
        return linear(layer_norm(m, m.shape[-1:]), self.weight).unflatten(-1, (self.count, -1))
