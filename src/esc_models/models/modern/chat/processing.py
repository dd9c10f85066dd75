"""From a conversation to the tensors of MODERN on a chat model."""

from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from typing import Any

import numpy as np
from datasets import List, Value
from transformers import PreTrainedTokenizerBase
from transformers.utils import CHAT_TEMPLATE_FILE, to_py_obj

from esc_models.core.errors import InputError
from esc_models.core.format import Name
from esc_models.core.tokenizer import text_ids
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.processor import DialogueProcessor
from esc_models.data.protocols import Example
from esc_models.data.strategies import STRATEGIES
from esc_models.models.modern.chat.batching import PACKED_COLUMNS, TURN_COLUMNS, collate, pack
from esc_models.models.modern.chat.configuration import ModernChatConfig
from esc_models.models.modern.chat.source import Answer, ChatSource
from esc_models.models.modern.chat.template import ChatTemplate
from esc_models.models.modern.losses import IGNORED
from esc_models.models.modern.memory_processing import MemoryProcessing
from esc_models.models.modern.source import Block, as_row

SYSTEM_PROMPT = "You are a kind listener, and an automated program. Reply briefly."

_MIN_CONTEXT_LENGTH = 32


class ModernChatProcessor(MemoryProcessing, DialogueProcessor):
    """Writes a conversation, with its emotions and concepts, in the backbone's chat template.

    Args:
        strategies, frequent_anchors: As for `ModernProcessor`.
        max_source_length: Tokens of a prompt.
        concept_length: Those of them that each of the seeker's turns may have for its concepts.
        max_reply_length: Tokens of a reply that are learned, scored, or read by later ones.
        system_prompt: It opens every prompt. A caller's system messages join the situation.
    """

    config_class = ModernChatConfig
    files = (*MemoryProcessing.files, CHAT_TEMPLATE_FILE)

    def __init__(
        self,
        tokenizer: PreTrainedTokenizerBase,
        strategies: Sequence[str] = STRATEGIES,
        frequent_anchors: Sequence[str] = (),
        max_source_length: int = 1024,
        concept_length: int = 8,
        max_reply_length: int = 256,
        system_prompt: str = SYSTEM_PROMPT,
    ) -> None:
        template = ChatTemplate.of(tokenizer, system_prompt)
        least = 2 * (len(template.start) + len(template.cue)) + _MIN_CONTEXT_LENGTH
        if max_source_length < least:
            raise InputError(f"with this system prompt, max_source_length must be {least} or more")
        if concept_length < 0 or max_reply_length < 2:
            raise InputError("concept_length must be at least 0, and max_reply_length at least 2")
        if tokenizer.pad_token_id is None:  # or the Trainer would take the model's away
            tokenizer.pad_token_id = template.end[-1]
        super().__init__(tokenizer)
        self._template = template
        self.strategies = list(strategies)
        self.frequent_anchors = list(frequent_anchors)
        self.max_source_length = max_source_length
        self.concept_length = concept_length
        self.max_reply_length = max_reply_length
        self.system_prompt = system_prompt

    @classmethod
    def _for_backbone(cls, backbone: Name, settings: dict[str, Any]) -> dict[str, Any]:
        config = ModernChatConfig.from_backbone(backbone).decoder_config
        positions = getattr(config, "max_position_embeddings", None) or 2**31
        source = settings.setdefault("max_source_length", min(1024, positions * 3 // 4))
        if source + settings.setdefault("max_reply_length", min(256, positions // 4)) > positions:
            raise InputError(
                f"a prompt and its reply exceed the {positions} positions of {backbone}"
            )
        return settings

    @property
    def model_input_names(self) -> list[str]:
        return ["input_ids", "attention_mask", *TURN_COLUMNS]

    def signature_fields(self, protocol: str) -> dict[str, str]:
        shown = {} if protocol == "paper" else {"earlier_strategies": "shown"}
        return super().signature_fields(protocol) | shown

    def columns(self, packed: bool) -> dict[str, Any]:
        numbers = List(Value("int32"))
        shared = dict.fromkeys(("input_ids", "labels", *TURN_COLUMNS), numbers)
        if packed:
            return shared | dict.fromkeys(PACKED_COLUMNS, numbers)
        own = {"segment_ids": List(Value("int8")), "concepts": List(Value("string"))}
        return super().columns(packed) | shared | own | {"strategy_labels": Value("int32")}

    def encode(self, dialogue: Dialogue, stops: Sequence[int]) -> list[dict[str, Any]]:
        return [self._row(blocks) for blocks in self._sources(dialogue, stops)]

    def encode_reply(self, example: Example, limit: int | None = None) -> dict[str, Any]:
        [ids] = text_ids(self.tokenizer, [example.reply])
        reference, ids = self._first_tokens(example.reply, ids, limit)
        labels = [*ids, *self._template.end][: self.max_reply_length]
        return {"labels": labels, "reference": reference} | self._strategy_label(example)

    def reply_lengths(self, replies: Sequence[str]) -> list[int]:
        return [len(ids) + len(self._template.end) for ids in text_ids(self.tokenizer, replies)]

    def pack(self, examples: Iterable[Mapping[str, Any]]) -> Iterable[Mapping[str, Any]]:
        return pack(examples)

    def collate(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
        return collate(rows, self.tokenizer.pad_token_id)

    def decode_replies(self, ids: Any) -> list[str]:
        """The replies alone, with or without the prompts that `generate` leaves before them."""
        cue, replies = self._template.cue, []
        for row in to_py_obj(ids):
            ends = (n for n in range(len(row), len(cue) - 1, -1) if row[n - len(cue) : n] == cue)
            replies.append(row[next(ends, 0) :])
        return super().decode_replies(replies)

    def _sources(self, dialogue: Dialogue, stops: Sequence[int]) -> list[list[Block]]:
        lengths = self.max_source_length, self.max_reply_length, self.concept_length
        source = ChatSource(self.tokenizer, self._template, *lengths, self._related)
        return source.windows(dialogue, stops)

    def _related(self, said: Sequence[Utterance]) -> list[str]:
        if (index := self.knowledge.concepts) is None:
            return []
        anchors = [utterance.concepts for utterance in said]
        return index.related(anchors, skip=self.frequent_anchors, limit=2 * self.concept_length)

    def _row(self, blocks: Sequence[Block]) -> dict[str, Any]:
        ends = list(accumulate(map(len, blocks)))
        answers = [block for block in blocks if isinstance(block, Answer)]
        return as_row(blocks, numbered=False) | {
            "turn_places": [end - 1 for end in ends[1::2]],
            "turn_strategies": [*(self._strategy_id(a.strategy) for a in answers), IGNORED],
        }
