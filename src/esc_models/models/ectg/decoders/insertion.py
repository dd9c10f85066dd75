"""The Insertion Transformer (Stern et al., 2019): it fills all gaps of a partial reply at once."""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from esc_models.models.ectg.configuration import EctgConfig
from esc_models.models.ectg.decoders.layers import compact, concept_width, new_decoder, positions
from esc_models.models.ectg.decoders.sampled_softmax import sampled_logits
from esc_models.models.ectg.decoders.unpadded import Layout

_TEMPERATURE = 2.0


def gap_weights(real: Tensor, kept: Tensor) -> tuple[Tensor, Tensor]:
    """For each token [batch, length], its gap's number and its weight there; 0 unless missing.

    A gap's missing tokens share softmax(-|centre - n| / 2), so the middle ones come first.
    """
    gaps, missing = kept.cumsum(1), (real & ~kept).float()
    places = torch.arange(real.size(1), device=real.device)

    def over_gap(values: Tensor) -> Tensor:
        sums = values.new_zeros(len(real), real.size(1) + 1).scatter_add(1, gaps, values)
        return sums.gather(1, gaps)

    centres = over_gap(missing * places) / over_gap(missing).clamp(min=1)
    closeness = missing * (-(centres - places).abs() / _TEMPERATURE).exp()
    return gaps, closeness / over_gap(closeness).clamp(min=1e-30)


class InsertionTransformer(nn.Module):
    """A canvas is [batch, length] of tokens, then -1. The end token says that a gap is done."""

    def __init__(self, config: EctgConfig) -> None:
        super().__init__()
        self.config = config
        width, size = concept_width(config), config.insertion_embedding_size
        self.embedding = nn.Embedding(config.vocab_size, size)
        nn.init.normal_(self.embedding.weight, std=size**-0.5)
        self.widen = nn.Linear(size, width)
        self.decoder = new_decoder(config, config.insertion_layers)
        self.gap = nn.Linear(2 * width, size)

    def forward(self, canvas: Tensor, memory: Tensor, readable: Tensor) -> tuple[Tensor, Layout]:
        """The gaps' states [gaps, embedding size], and their layout in [batch, length + 1]."""
        framed = pad(pad(canvas, (1, 0), value=self.config.bos_token_id), (0, 1), value=-1)
        framed.scatter_(1, (framed >= 0).sum(1, keepdim=True), self.config.eos_token_id)
        scale = self.embedding.embedding_dim**0.5
        inputs = self.widen(self.embedding(framed.clamp(min=0)) * scale)
        states = self.decoder(
            inputs + positions(inputs),
            memory,
            tgt_key_padding_mask=framed < 0,
            memory_key_padding_mask=~readable,
        )
        gaps = Layout(framed[:, 1:] >= 0)
        sides = gaps.pack(torch.cat([states[:, :-1], states[:, 1:]], 2))
        return self.gap(sides), gaps

    def loss(self, reply: Tensor, kept: Tensor, memory: Tensor, readable: Tensor) -> Tensor:
        """L_g: the mean over the gaps that the `kept` tokens of `reply` leave, then over rows."""
        canvas = compact(reply, kept)[:, : int(kept.sum(1).max())]
        states, gaps = self(canvas, memory, readable)
        needed = pad(reply, (0, 1), value=self.config.eos_token_id)
        one_in = self.config.sampled_softmax if self.training else 1
        logits, columns = sampled_logits(states, self.embedding.weight, needed, one_in)
        scores = logits.float().log_softmax(1)
        numbers, weights = gap_weights(reply >= 0, kept)
        gap_of = gaps.pad(torch.arange(len(scores), device=reply.device)).gather(1, numbers)
        filled = weights.new_zeros(gaps.mask.shape).scatter_add(1, numbers, weights) > 0
        missing = (weights * scores[gap_of, columns[reply.clamp(min=0)]]).sum(1)
        empty = (gaps.pad(scores[:, columns[self.config.eos_token_id]]) * ~filled).sum(1)
        return -((missing + empty) / gaps.mask.sum(1)).mean()

    @torch.no_grad()
    def write(
        self, canvas: Tensor, memory: Tensor, readable: Tensor, limit: int, temperature: float = 0
    ) -> Tensor:
        """Insert into every open gap in each round, up to `limit` tokens. At 0, the likeliest."""
        never = [self.config.pad_token_id, self.config.bos_token_id, self.config.eos_token_id]
        canvas = _trimmed(canvas, limit)
        while True:
            states, gaps = self(canvas, memory, readable)
            scores = (states @ self.embedding.weight.T).float().log_softmax(1)
            done = scores[:, self.config.eos_token_id].exp()
            scores[:, never] = -torch.inf
            if temperature:
                tokens = (scores / temperature).softmax(1).multinomial(1)[:, 0]
            else:
                tokens = scores.argmax(1)
            opened = gaps.pad(done < (torch.rand_like(done) if temperature else 0.5))
            opened &= opened.cumsum(1) + (canvas >= 0).sum(1, keepdim=True) <= limit
            if not opened.any():
                return canvas
            inserted = gaps.pad(tokens).where(opened, -1)
            woven = torch.stack([inserted, pad(canvas, (0, 1), value=-1)], 2).flatten(1)
            canvas = _trimmed(woven, limit)


def _trimmed(ids: Tensor, limit: int) -> Tensor:
    return compact(ids, ids >= 0)[:, : min(int((ids >= 0).sum(1).max()), limit)]
