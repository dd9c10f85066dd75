"""The layers through which the memory reads a backbone's states, and writes into them."""

import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, linear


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

    def forward(self, states: Tensor, real: Tensor | None = None) -> Tensor:
        """`real` [n] marks the states that count towards the moments; by default all do."""
        states = layer_norm(states.detach().float(), states.shape[-1:])
        count, total, squares = self.moments
        mean = total / (count + 1)
        spread = ((squares + 1) / (count + 1) - mean.square()).clamp(min=1e-6).sqrt()
        projected = self.project(((states - mean) / spread).to(self.project.weight.dtype))
        if self.training and torch.is_grad_enabled():
            powers = torch.stack([states**power for power in range(3)]).movedim(1, -1)
            self.moments += (powers if real is None else powers * real).sum(-1)
        return layer_norm(projected, projected.shape[-1:])


class Writer(nn.Module):
    """[n, width] -> vectors to add to states, [n, count, hidden]. It starts at zero."""

    def __init__(self, width: int, count: int, hidden: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(count * hidden, width))
        self.count = count

    def forward(self, m: Tensor) -> Tensor:
        return linear(layer_norm(m, m.shape[-1:]), self.weight).unflatten(-1, (self.count, -1))
