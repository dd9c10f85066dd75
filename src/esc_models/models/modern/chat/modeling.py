"""MODERN on a chat model: its lower layers read, the memory recalls, its upper layers write."""

import copy
import re
from typing import Any, ClassVar, Self

import torch
from torch import Tensor, nn
from transformers import AutoModelForCausalLM, GenerationConfig, GenerationMixin
from transformers.pytorch_utils import Conv1D
from transformers.utils import can_return_tuple

from esc_models.core.digests import BACKBONE
from esc_models.core.errors import InputError
from esc_models.core.format import Hub, Name
from esc_models.models.modern.chat import decoding
from esc_models.models.modern.chat.backbone import lending, new_backbone, open_backbone
from esc_models.models.modern.chat.configuration import ModernChatConfig
from esc_models.models.modern.chat.prefixes import (
    Prefix,
    Prompt,
    Recalled,
    Shelf,
    can_be_cut,
    cut_cache,
)
from esc_models.models.modern.chat.rows import Rows
from esc_models.models.modern.chat.soft_tokens import (
    columns_of,
    decoder_layers,
    editing,
    open_to_edits,
    with_soft_tokens,
)
from esc_models.models.modern.conversation_cache import ConversationCache
from esc_models.models.modern.losses import IGNORED, Replies, gold_or_predicted, losses_by_kind
from esc_models.models.modern.memory import StrategyMemory
from esc_models.models.modern.memory_model import MemoryModel
from esc_models.models.modern.outputs import ModernChatEncoding, ModernOutput
from esc_models.models.modern.ports import Reader, Writer
from esc_models.models.modern.steering import Steering, allowed_strategies, choose


class ModernForCausalLM(MemoryModel, GenerationMixin):
    """Any decoder-only chat model, with a strategy predictor and a memory of strategies' wording.

    The memory reads the last few tokens before a reply as they enter `memory_layer`, and turns
    them into soft tokens there. The layers below know of no strategy, so one pass serves all
    replies of a dialogue.
    """

    config: ModernChatConfig
    config_class = ModernChatConfig
    auto_class = AutoModelForCausalLM
    source_names = (
        *("input_ids", "attention_mask"),
        *("turn_places", "turn_strategies", "reply_turns"),
    )
    needed_tokens: ClassVar = {"end token": "eos_token_id", "padding token": "pad_token_id"}
    is_large = True
    accepts_loss_kwargs = True
    supports_gradient_checkpointing = True
    _supports_sdpa = _supports_flash_attn = _supports_flex_attn = True

    def __init__(self, config: ModernChatConfig) -> None:
        super().__init__(config)
        self.language_model = new_backbone(config.text_config)
        open_to_edits(decoder_layers(self.language_model)[1][config.memory_layer or 0])
        hidden, width = config.decoder_config.hidden_size, config.memory_width
        slots = config.memory_slots * config.use_memory
        self.memory = StrategyMemory(config.banks, slots, width, config.memory_heads)
        self.context_reader = Reader((config.soft_tokens, hidden), width)
        if config.use_memory:
            self.reply_reader = Reader((hidden,), width)
            self.writer = Writer(width, config.soft_tokens, hidden)
        # Under its name's own, the Trainer would take the labels for shifted and count one less.
        self.loss_type = None
        ends = {"eos_token_id": config.eos_token_id, "pad_token_id": config.pad_token_id}
        self.generation_config = GenerationConfig(**ends, max_new_tokens=96, fresh_openings=1)
        self.post_init()

    @can_return_tuple
    def forward(
        self,
        input_ids: Tensor | None = None,
        attention_mask: Tensor | None = None,
        turn_places: Tensor | None = None,
        turn_strategies: Tensor | None = None,
        labels: Tensor | None = None,
        strategy_labels: Tensor | None = None,
        reply_turns: Tensor | None = None,
        reply_ids: Tensor | None = None,
        num_items_in_batch: Tensor | int | None = None,
        **kwargs: Any,
    ) -> ModernOutput:
        """Training reads the bank of `strategy_labels`; evaluation reads the predicted one.

        Args:
            input_ids, attention_mask: [batch, length], the prompts, padded on the left.
            turn_places: [batch, turns], the column before each of the supporter's turns.
            turn_strategies: [batch, turns], the earlier turns' own, or -100 to predict them.
            labels: [batch, reply length], what follows the prompt. `logits` then match these.
            strategy_labels: [batch], -100 where a reply has no strategy.
            reply_turns: [batch, replies], in a packed row the turns to learn. `strategy_labels`
                has that shape too, and `labels` holds the replies end to end.
            reply_ids: Whose each of those labels is. -1 pads this, `reply_turns` and `turn_places`.
        """
        if unused := kwargs.keys() & {"strategy", "encoder_outputs", "cache"}:
            raise InputError(f"forward takes no {min(unused)}; use generate or score_replies")
        rows = Rows.of(input_ids, attention_mask, turn_places, turn_strategies, reply_turns)
        asked = rows.asked(strategy_labels if self.training else None)
        seen: dict[str, Any] = {}

        def remember(states: Tensor) -> Tensor:
            recalled = self._recall_for(states, *rows.turns, asked)
            seen.update(states=states, recalled=recalled)
            return with_soft_tokens(states, recalled.soft, *rows.turns)

        replies = None
        ids, mask, wanted = rows.ids, rows.mask, 0
        if labels is not None:
            replies = Replies.of(labels, reply_ids, strategy_labels, rows.reply_turns.numel())
            ids, mask, columns, owners = rows.with_replies(replies)
            wanted, among_wanted = columns.unique(return_inverse=True)
        positions = (mask.cumsum(1) - 1).clamp(min=0)
        options = {"use_cache": False, "logits_to_keep": wanted, "position_ids": positions}
        with editing(remember):
            out = self.language_model(ids, attention_mask=mask, **kwargs | options)
        recalled, own = seen["recalled"], rows.turn_of_reply
        decoded = {"logits": out.logits, "strategy_logits": recalled.logits[own]}
        decoded |= {"strategy_ids": recalled.strategy_ids[own]}
        if replies is None:
            return ModernOutput(**decoded)
        decoded["logits"] = out.logits.take_along_dim(among_wanted[..., None], 1)
        losses, lengths = replies.losses(decoded["logits"])
        scored = losses.sum() / lengths.sum().clamp(min=1), losses, lengths  # equation 12
        patterns = self._patterns(seen["states"], columns + 1, owners, lengths)  # equation 4
        return self._with_losses(decoded, replies, scored, patterns, num_items_in_batch)

    def _recall_for(
        self,
        states: Tensor,
        rows: Tensor,
        places: Tensor,
        asked: Tensor,
        allowed: Tensor | None = None,
    ) -> Recalled:
        """Figure 2 between the two stacks, for the turns that follow `places` in their `rows`."""
        columns = columns_of(places, self.config.soft_tokens).clamp(min=0)
        context = self.context_reader(states[rows[:, None], columns])  # equation 3
        logits = self.memory.predict(context, torch.ones_like(columns))  # equation 8
        offsets = self.config.strategy_offsets
        strategy_ids = gold_or_predicted(asked, choose(logits, offsets, allowed))
        soft = self._soft_tokens(context, strategy_ids)  # equation 10
        return Recalled(context, logits, choose(logits, offsets, None), strategy_ids, soft)

    def _soft_tokens(self, context: Tensor, strategy_ids: Tensor) -> Tensor:
        """[turns, soft tokens, hidden]. No strategy reaches a reply but through its bank, here."""
        if not self.config.use_memory:
            return context.new_zeros(*context.shape[:2], 1)
        return self.writer(self.recall(context, context.new_ones(context.shape[:2]), strategy_ids))

    def _patterns(
        self, states: Tensor, columns: Tensor, owners: Tensor, lengths: Tensor
    ) -> Tensor | None:
        """r [replies, width], from the mean of the states of each reply's own tokens."""
        if not self.config.use_memory:
            return None
        own = states.take_along_dim(columns.clamp(max=states.size(1) - 1)[..., None], 1)
        own = nn.functional.layer_norm(own.float(), own.shape[-1:])
        numbers = torch.arange(len(lengths) // len(states), device=owners.device)
        sums = ((owners[:, None] == numbers[:, None]).float() @ own).flatten(0, 1)
        patterns = self.reply_reader(sums[lengths > 0])  # which normalises them
        blank = patterns.new_zeros(len(lengths), patterns.size(1))
        return blank.index_put((lengths > 0,), patterns)

    @torch.no_grad()
    def encode(
        self,
        input_ids: Tensor,
        attention_mask: Tensor | None = None,
        strategy: Steering = None,
        *,
        conversation_cache: ConversationCache | None = None,
        **turns: Tensor | None,
    ) -> ModernChatEncoding:
        """Read the prompts and choose their strategies; `generate` takes the result."""
        prompts = Rows.of(input_ids, attention_mask, **turns).prompts()
        allowed = input_ids.new_tensor(allowed_strategies(strategy, self.config, len(prompts)))
        shelf = (conversation_cache or ConversationCache()).kept_for(self, Shelf)
        shelf.make_room(len(input_ids))
        prefixes = [self._read(*row, shelf) for row in zip(prompts, allowed.bool(), strict=True)]
        return ModernChatEncoding(
            strategy_logits=torch.stack([p.recalled.logits[-1] for p in prefixes]),
            strategy_ids=torch.stack([p.recalled.strategy_ids[-1] for p in prefixes]),
            prefixes=prefixes,
            shelf=shelf if conversation_cache else None,
        )

    def _read(self, prompt: Prompt, allowed: Tensor, shelf: Shelf) -> Prefix:
        """Run the backbone over that part of a prompt which is on no shelf."""
        earlier, start, turns = shelf.best_for(prompt)
        places, found = prompt.places - start, []
        rows = torch.zeros_like(places)
        choices = torch.cat(
            [allowed.new_ones(len(places) - turns - 1, len(allowed)), allowed[None]]
        )

        def remember(states: Tensor) -> Tensor:
            new = rows[turns:], places[turns:], prompt.strategies[turns:]
            recalled = self._recall_for(states, *new, choices)
            found.append(earlier.recalled.first(turns).then(recalled) if earlier else recalled)
            return with_soft_tokens(states, found[0].soft, rows, places)

        keeps = can_be_cut(self.config.text_config)
        cache = cut_cache(earlier.layers if earlier else (), start) if keeps else None
        with editing(remember):
            ids = prompt.ids[None, start:]
            self.language_model(ids, cache=cache, use_cache=keeps, logits_to_keep=1)
        layers = [] if cache is None else [(keys, values) for keys, values, _ in cache]
        prefix = Prefix(prompt, found[0], prompt.ids, layers)
        if keeps:
            shelf.put(prefix)
        return prefix

    @torch.no_grad()
    def generate(
        self,
        inputs: Tensor | None = None,
        generation_config: GenerationConfig | None = None,
        *,
        strategy: Steering = None,
        conversation_cache: ConversationCache | None = None,
        **kwargs: Any,
    ) -> Any:
        """Predict a strategy, then decode as the backbone does. Each reply follows its prompt.

        Packed rows give a sequence for each place in `reply_turns`, row by row.

        Args:
            strategy: A name to force, a set to choose from, or a list with one of these (or None)
                for each row.
            conversation_cache: Spares the backbone the turns that it has read or written before.
        """
        source, encoded, options = self._split_arguments(inputs, kwargs)
        if encoded is None:
            encoded = self.encode(
                **source, strategy=strategy, conversation_cache=conversation_cache
            )
        elif strategy is not None:
            raise InputError("encoder_outputs already hold a strategy; pass it to encode instead")
        settings = copy.deepcopy(generation_config or self.generation_config)
        settings.update(**self.generation_config.to_dict(), defaults_only=True)
        options = settings.update(**options | {"use_cache": True})
        lengths = [len(prefix.prompt.ids) for prefix in encoded.prefixes]
        width = max(lengths) if source["input_ids"] is None else source["input_ids"].size(1)
        backbone = self.language_model
        return decoding.write(backbone, encoded.prefixes, width, settings, encoded.shelf, **options)

    @torch.no_grad()
    def score_replies(
        self,
        encoded: ModernChatEncoding,
        labels: Tensor,
        strategy_labels: Tensor,
        reply_ids: Tensor | None = None,
    ) -> tuple[dict[str, Tensor], Tensor]:
        """The replies' summed losses under each kind of perplexity, and their lengths."""
        owners = torch.where(labels == IGNORED, -1, 0) if reply_ids is None else reply_ids
        each = len(encoded["prefixes"]) // len(labels)
        replies = [
            row[own == n] for row, own in zip(labels, owners, strict=True) for n in range(each)
        ]
        banks = torch.arange(self.config.banks if self.config.use_memory else 1).to(labels)
        losses = torch.zeros(len(replies), len(banks), device=labels.device)
        for number, (prefix, reply) in enumerate(zip(encoded["prefixes"], replies, strict=True)):
            if len(reply):
                context = prefix.recalled.context[-1].expand(len(banks), -1, -1)
                soft = self._soft_tokens(context, banks)
                losses[number] = decoding.reply_losses(self.language_model, prefix, reply, soft)
        lengths = labels.new_tensor([*map(len, replies)])
        if not self.config.use_memory:
            return {"perplexity": losses[:, 0]}, lengths
        chosen = encoded["strategy_logits"], encoded["strategy_ids"]
        return losses_by_kind(losses, *chosen, strategy_labels), lengths

    def lora_options(self, alpha: float) -> dict[str, Any]:
        path, layers = decoder_layers(self.language_model)
        upper = range(self.config.frozen_layers or 0, len(layers))
        linear = {
            re.escape(name)
            for number in upper
            for name, module in layers[number].named_modules()
            if isinstance(module, nn.Linear | Conv1D)
        }
        within = rf"({'|'.join(map(str, upper))})\.({'|'.join(sorted(linear))})"
        targets = rf"language_model\.{re.escape(path)}\.{within}"
        return {"task_type": "CAUSAL_LM", "target_modules": targets}

    def stacks(self) -> list[nn.Module]:
        return [decoder_layers(self.language_model)[1]]

    def get_input_embeddings(self) -> nn.Module:
        return self.language_model.get_input_embeddings()

    def set_input_embeddings(self, value: nn.Module) -> None:
        self.language_model.set_input_embeddings(value)

    def get_output_embeddings(self) -> nn.Module:
        return self.language_model.get_output_embeddings()

    def set_output_embeddings(self, new_embeddings: nn.Module) -> None:
        self.language_model.set_output_embeddings(new_embeddings)

    def is_own_weight(self, key: str) -> bool:
        return not key.startswith("language_model.")

    @classmethod
    def _on_backbone(
        cls, base: Name, config: Any, hub: Hub, dtype: Any
    ) -> tuple[Self, dict[str, Tensor]]:
        backbone, digest = open_backbone(base, config.text_config, hub, dtype)
        with lending(backbone):
            model = cls(config)
        model.origin_digests = {BACKBONE: digest}
        return model, {}

    @classmethod
    def _on_checkpoint(
        cls, parent: Any, base: Name, config: Any, hub: Hub, dtype: Any
    ) -> tuple[Any, Self]:
        earlier = parent.from_pretrained(base, dtype=dtype or torch.float32, **hub)
        config.text_config = earlier.language_model.config
        with lending(earlier.language_model):
            return earlier, cls(config)
