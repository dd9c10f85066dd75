"""The two-level attention that walks the graph: a head among the last concepts, then its tail."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from esc_models.models.ectg.decoders.layers import masked_softmax
from esc_models.models.ectg.decoders.unpadded import Layout


class Transitions(NamedTuple):
    """`joint` [pairs, vertices + 1] is a_j a_jk for each real pair of a step and a head."""

    joint: Tensor
    pairs: Layout

    def concepts(self) -> Tensor:
        """P(c), [steps, vertices + 1]. The last vertex is the stop."""
        total = self.joint.new_zeros(len(self.pairs.mask), self.joint.size(1))
        return total.index_add(0, self.pairs.rows, self.joint)

    def likeliest_heads(self, tails: Tensor) -> Tensor:
        """For each step, the place of the head that gave most to its tail in `tails`."""
        shares = self.joint.gather(1, tails[self.pairs.rows, None])[:, 0]
        return self.pairs.pad(shares).argmax(1)


class GraphAttention(nn.Module):
    """W2 to W6. Each step's state is [hdc_t; hs_n]."""

    def __init__(
        self, state_size: int, concept_size: int, size: int, by_counts: bool = False
    ) -> None:
        super().__init__()
        # How far to heed an edge's count, and its leading back to its head.
        self.evidence = nn.Linear(size, 2) if by_counts else None
        # Unscaled, the products saturate both softmaxes within a few steps.
        self.scale = size**-0.5
        self.tail_query = nn.Linear(state_size + concept_size, size)
        self.tail_key = nn.Linear(concept_size, size)
        self.subgraph = nn.Linear(2 * size, size)
        self.head_query = nn.Linear(state_size, size)
        self.head_key = nn.Linear(size, size)

    def forward(
        self, states: Tensor, vectors: Tensor, heads: Tensor, pairs: Layout, tails: Tensor
    ) -> Transitions:
        """
        Args:
            states: [steps, state size].
            vectors: [vertices + 1, concept size], the stop's last.
            heads: [pairs], each pair's head vertex.
            pairs: The layout of [steps, heads].
            tails: [pairs, vertices + 1], the counts of the edges that each pair may take.
        """
        queries = elu(self.tail_query(torch.cat([states[pairs.rows], vectors[heads]], 1)))
        keys = elu(self.tail_key(vectors))
        fits = (queries * self.scale) @ keys.T
        if self.evidence is not None:
            by_count, again = self.evidence(queries).float().split(1, 1)
            fits = fits + (1 + by_count * self.scale) * tails.clamp(min=1).log()
            fits = fits.scatter_add(1, heads[:, None] % len(keys), again)
        tail_weights = masked_softmax(fits, tails > 0)  # a_jk
        reached = tail_weights.to(keys.dtype) @ keys
        subgraphs = self.subgraph(torch.cat([reached, queries], 1)).tanh()  # g_j
        scores = (elu(self.head_query(states))[pairs.rows] * elu(self.head_key(subgraphs))).sum(1)
        head_weights = pairs.pack(masked_softmax(pairs.pad(scores * self.scale), pairs.mask))
        return Transitions(head_weights[:, None] * tail_weights, pairs)
