"""Where the memory reaches into a backbone's states, whatever its architecture."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from torch import Tensor, nn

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
