"""Predicting a reply's concepts from the utterances, their concept flow and the graph."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import elu, pad

from esc_models.models.ectg.configuration import EctgConfig
from esc_models.models.ectg.decoders.graph_attention import GraphAttention, Transitions
from esc_models.models.ectg.decoders.hints import Concepts, Hints
from esc_models.models.ectg.decoders.layers import (
    compact,
    concept_width,
    masked_softmax,
    new_decoder,
    new_encoder,
    positions,
)
from esc_models.models.ectg.decoders.unpadded import Layout
from esc_models.models.ectg.graph.transitions import MIN_COUNT


class Context(NamedTuple):
    """
    Args:
        utterances: H_cls, [batch, utterances, width], the last utterance first.
        mask: [batch, utterances].
        flow: hs_n, [batch, flow size].
        heads: [batch, heads], the last utterance's concepts, padded with -1.
        tails: [batch, heads, vertices], the counts of the graph's edges from each.
    """

    utterances: Tensor
    mask: Tensor
    flow: Tensor
    heads: Tensor
    tails: Tensor

    def memory(self, states: Tensor, concepts: Tensor) -> tuple[Tensor, Tensor]:
        """What the Insertion Transformer reads, and its mask: hdc for `concepts`, then H_cls."""
        mask = pad(concepts >= 0, (1, 0), value=True)
        return torch.cat([states, self.utterances], 1), torch.cat([mask, self.mask], 1)


def without_own_edges(
    counts: Any, reply_concepts: Tensor | None, in_graph: Tensor | None
) -> Tensor:
    """`counts` [batch, heads, vertices] less this very reply, and less the edges that need it.

    A rare head leads to its own training reply's words and to little else, which no later
    conversation can rely on. A reply that is not `in_graph` has given it no edge.
    """
    if reply_concepts is None:
        return counts
    own = (reply_concepts[..., None] == torch.arange(counts.size(2), device=counts.device)).any(1)
    if in_graph is not None:
        own &= in_graph[:, None]
    return counts.where(~own[:, None], (counts - 1) * (counts > MIN_COUNT))


class ConceptFlow(nn.Module):
    """hs_i = GRU(hs_i-1, the concepts of utterance i weighted by their fit to hs_i-1)."""

    def __init__(self, concept_size: int, size: int) -> None:
        super().__init__()
        self.project = nn.Linear(concept_size, size)
        self.bilinear = nn.Linear(size, size, bias=False)
        self.gru = nn.GRUCell(size, size)

    def forward(self, vectors: Tensor, present: Tensor, spoken: Tensor) -> Tensor:
        """[batch, utterances, concepts, concept size], the last utterance first -> hs_n."""
        concepts = elu(self.project(vectors))
        state = concepts.new_zeros(len(concepts), concepts.size(-1))
        for i in reversed(range(concepts.size(1))):
            scores = (concepts[:, i] * self.bilinear(state)[:, None]).sum(2)
            weights = masked_softmax(scores, present[:, i]).to(concepts.dtype)
            following = self.gru((weights[..., None] * concepts[:, i]).sum(1), state)
            state = following.where(spoken[:, i, None], state)
        return state


class ConceptDecoder(nn.Module):
    """Concepts are vertex numbers, padded with -1. The number after the last vertex is the stop."""

    tokens: Tensor

    def __init__(self, config: EctgConfig) -> None:
        super().__init__()
        self.stop = len(config.concepts)
        width, size = concept_width(config), config.concept_size
        self.vectors = nn.Embedding(self.stop + 1, size)
        # The generator's tokens for each vertex, padded with -1. The stop has none.
        self.register_buffer("tokens", torch.full((self.stop + 1, config.concept_tokens), -1))
        self.utterance_norm = nn.LayerNorm(width)
        self.dialogue_encoder = new_encoder(config, config.utterance_layers)
        self.flow = ConceptFlow(size, config.flow_size)
        self.widen = nn.Linear(size, width)
        self.decoder = new_decoder(config, config.concept_layers)
        flow_size, hinting = config.flow_size, config.concept_hints
        self.attention = GraphAttention(width + flow_size, size, flow_size, by_counts=hinting)
        self.hints = Hints(self.stop) if hinting else None

    @torch.no_grad()
    def start_from(self, vectors: np.ndarray, tokens: Sequence[Sequence[int]]) -> None:
        """Take the VGAE's vectors, scaled to the size of a new embedding's, and the spellings."""
        start = torch.from_numpy(vectors / np.sqrt(np.square(vectors).mean()))
        self.vectors.weight[: self.stop] = start
        for row, ids in zip(self.tokens, tokens, strict=False):
            row[: len(ids)] = torch.tensor(ids)

    def read(self, utterances: Tensor, mask: Tensor, concepts: Tensor, tails: Tensor) -> Context:
        """From each utterance's [CLS] state and its `concepts` [batch, utterances, concepts]."""
        placed = self.utterance_norm(utterances) + positions(utterances)
        states = self.dialogue_encoder(placed, src_key_padding_mask=~mask)
        flow = self.flow(self._embed(concepts), concepts >= 0, mask)
        return Context(states, mask, flow, concepts[:, 0], tails)

    def targets(self, context: Context, reply_concepts: Tensor, most: int) -> Tensor:
        """Those of a reply's concepts that the graph offers, [batch, most]."""
        offered = context.tails.any(1).bool().gather(1, reply_concepts.clamp(min=0))
        kept = compact(reply_concepts, offered & (reply_concepts >= 0))
        return pad(kept, (0, most - kept.size(1)), value=-1)

    def states(self, context: Context, chosen: Tensor) -> tuple[Tensor, Tensor]:
        """hdc [batch, 1 + chosen, width] before and after each chosen concept, and its mask."""
        inputs = self.widen(self._embed(pad(chosen, (1, 0), value=self.stop)))
        later = torch.ones(inputs.size(1), inputs.size(1), dtype=torch.bool, device=chosen.device)
        states = self.decoder(
            inputs + positions(inputs),
            context.utterances,
            tgt_mask=later.triu(1),
            memory_key_padding_mask=~context.mask,
            tgt_is_causal=False,
        )
        return states, pad(chosen >= 0, (1, 0), value=True)

    def transitions(
        self, context: Context, states: Tensor, steps: Layout, chosen: Tensor
    ) -> Transitions:
        """The choices at `steps` of `states`, each among the tails not `chosen` before it."""
        # An utterance without concepts has the stop for its one head, and can only stop.
        real = context.heads >= 0
        real[:, 0] = True
        pairs = Layout(real[steps.rows])
        rows = steps.rows[pairs.rows]
        taken = chosen[..., None] == torch.arange(self.stop, device=chosen.device)
        taken = steps.pack(pad(taken.cumsum(1) > 0, (0, 0, 1, 0)))
        tails = context.tails[rows, pairs.columns] * ~taken[pairs.rows]
        return self.attention(
            torch.cat([steps.pack(states), context.flow[steps.rows]], 1),
            self.vectors.weight,
            context.heads[rows, pairs.columns],
            pairs,
            pad(tails, (0, 1), value=1),
        )

    def learn(self, context: Context, targets: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """L_c; the states for `targets`; and at each of them, P(c) without gradient."""
        states, mask = self.states(context, targets)
        steps = Layout(mask)
        distribution = self.transitions(context, states, steps, targets).concepts()
        gold = steps.pack(pad(targets, (0, 1), value=-1)) % (self.stop + 1)
        losses = -distribution.gather(1, gold[:, None])[:, 0].clamp(min=1e-30).log()
        loss = (steps.pad(losses).sum(1) / mask.sum(1)).mean()
        return loss, states, steps.pad(distribution.detach())

    def noised(self, targets: Tensor, distributions: Tensor, swap: float, drop: float) -> Tensor:
        """The targets as the generator learns from them, so that it survives wrong ones."""
        concepts = distributions[:, :-1, :-1]
        # This draws as `multinomial` does, which would refuse the steps that offer nothing.
        races = concepts / torch.empty_like(concepts).exponential_()
        chance, sampled = races.max(2)
        swapped = (torch.rand_like(chance) < swap) & (chance > 0)
        # From a list that is never cut short, the generator would learn the reply's length.
        dropped = (torch.rand_like(chance) < drop).cumsum(1) > 0
        return sampled.where(swapped, targets).masked_fill(dropped, -1)

    @torch.no_grad()
    def predict(self, context: Context, most: int, threshold: float) -> tuple[Concepts, Tensor]:
        """A reply's concepts, and the head of each; all [batch, most]."""
        if self.hints is None:
            chosen, heads = self._one_by_one(context, most, threshold)
            return Concepts.sure(chosen), heads
        none = context.heads[:, :0]
        states, mask = self.states(context, none)
        transitions = self.transitions(context, states, Layout(mask), none)
        hints = self.hints(transitions.concepts(), most)
        places = [transitions.likeliest_heads(tails) for tails in hints.ids.clamp(min=0).T]
        return hints, context.heads.gather(1, torch.stack(places, 1)).where(hints.ids >= 0, -1)

    def _one_by_one(self, context: Context, most: int, threshold: float) -> tuple[Tensor, Tensor]:
        chosen = context.heads.new_full((len(context.heads), most), -1)
        heads = chosen.clone()
        for t in range(most):
            states, mask = self.states(context, chosen[:, :t])
            mask[:, :-1] = False
            steps = Layout(mask)
            if not len(steps.rows):
                break
            transitions = self.transitions(context, states, steps, chosen[:, :t])
            distribution = transitions.concepts()
            best, tails = distribution[:, :-1].max(1)
            goes_on = (distribution[:, -1] < threshold) & (best > 0)
            chosen[steps.rows, t] = tails.where(goes_on, -1)
            sources = context.heads[steps.rows, transitions.likeliest_heads(tails)]
            heads[steps.rows, t] = sources.where(goes_on, -1)
        return chosen, heads

    def spell(self, concepts: Concepts) -> Concepts:
        """The generator's tokens for these vertices, with -1 in the gaps."""
        chances = concepts.chances.repeat_interleave(self.tokens.size(1), 1)
        return Concepts(self.tokens[concepts.ids].flatten(1), chances)

    def _embed(self, concepts: Tensor) -> Tensor:
        return self.vectors(concepts % (self.stop + 1))
