"""A whole new model in one file: plain BART, which reads the latest messages and nothing else.

export ESC_MODELS_PLUGINS=examples/plain_bart.py
printf 'model: plain\\nbackbone: tiny-random\\ndata: bundled-sample\\n' > plain.yaml
esc-models train plain.yaml --output_dir runs/plain
"""

from dataclasses import dataclass

import torch
from huggingface_hub.dataclasses import strict
from torch import Tensor
from torch.nn.functional import cross_entropy
from transformers import BartConfig, BartForConditionalGeneration
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput

from esc_models import (
    DialogueModel,
    DialogueProcessor,
    ModelSpec,
    Recipe,
    VersionedConfig,
    register,
)


@strict
class PlainConfig(VersionedConfig, BartConfig):
    model_type = "esc_plain"
    is_encoder_decoder: bool = True
    keys_to_ignore_at_inference = ["logits", "cache"]  # noqa: RUF012


@dataclass
class Encoded(BaseModelOutput):
    attention_mask: Tensor | None = None


@dataclass
class PlainOutput(Seq2SeqLMOutput):
    reply_losses: Tensor | None = None
    reply_lengths: Tensor | None = None


class PlainBart(DialogueModel, BartForConditionalGeneration):
    config_class = PlainConfig
    accepts_loss_kwargs = False

    def __init__(self, config):
        super().__init__(config)
        self.generation_config = self.new_generation_config(forced_bos_token_id=config.bos_token_id)

    def backbone_weights(self, backbone, hub):
        return BartForConditionalGeneration.from_pretrained(backbone, **hub).state_dict()

    def encode(self, input_ids, attention_mask, **_):
        states = self.model.encoder(input_ids, attention_mask).last_hidden_state
        return Encoded(states, attention_mask=attention_mask)

    def forward(
        self,
        input_ids=None,
        attention_mask=None,
        labels=None,
        decoder_input_ids=None,
        encoder_outputs=None,
        cache=None,
        use_cache=None,
        **_,
    ):
        encoded = encoder_outputs or self.encode(input_ids, attention_mask)
        output = super().forward(
            attention_mask=encoded.attention_mask,
            labels=labels,
            decoder_input_ids=decoder_input_ids,
            encoder_outputs=encoded,
            cache=cache,
            use_cache=use_cache,
        )
        if labels is None:
            return output
        # The start token is forced, so perplexity leaves it out.
        targets = labels.masked_fill(labels == self.config.bos_token_id, -100)
        losses = cross_entropy(output.logits.transpose(1, 2).float(), targets, reduction="none")
        lengths = torch.count_nonzero(targets >= 0, dim=1)
        return PlainOutput(
            output.loss, output.logits, reply_losses=losses.sum(1), reply_lengths=lengths
        )


class PlainProcessor(DialogueProcessor):
    def __init__(self, tokenizer, max_source_length=512, max_reply_length=128):
        super().__init__(tokenizer)
        self.max_source_length, self.max_reply_length = max_source_length, max_reply_length

    def encode(self, dialogue, stops):
        return [{"input_ids": self._source(dialogue, stop)} for stop in stops]

    def kept_messages(self, dialogue, stops):
        """An end token stands before each message that is whole."""
        end = self.tokenizer.eos_token_id
        return [self._source(dialogue, stop)[:-1].count(end) for stop in stops]

    def _source(self, dialogue, stop):
        said = [f"{u.speaker}: {u.text}" for u in dialogue.utterances[:stop]]
        ids = [self.tokenizer.eos_token_id]
        for text in filter(None, [dialogue.situation, *said]):
            # A user's text never becomes a special token, whatever it spells.
            ids += self.tokenizer.encode(text, add_special_tokens=False, split_special_tokens=True)
            ids.append(self.tokenizer.eos_token_id)
        return ids[-self.max_source_length :]


register(ModelSpec("plain", "Plain BART", PlainBart, PlainProcessor, Recipe))
