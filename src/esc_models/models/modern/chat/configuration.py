"""The settings of MODERN on a chat model."""

from collections.abc import Mapping
from typing import Any

from huggingface_hub.dataclasses import strict
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoConfig, PreTrainedConfig

from esc_models.core.config import auto_map
from esc_models.core.errors import InputError
from esc_models.core.format import Name, reading
from esc_models.core.tokenizer import load_tokenizer
from esc_models.models.modern.chat.template import ChatTemplate
from esc_models.models.modern.configuration import MemoryConfig

_MEMORY_HEADS = 4


@strict
class ModernChatConfig(MemoryConfig):
    """The memory's settings, and these.

    Args:
        text_config: The backbone's own config.
        memory_layer: The memory reads the states that enter this layer, and its soft tokens enter
            there. The default is the middle one.
        frozen_layers: LoRA leaves out this many of the lowest, so that no gradient has to pass
            through them. The default is a fifth.
        memory_width: Of a pattern.
        soft_tokens: How many of the last tokens before a reply carry the memory.
    """

    model_type = "esc_modern_chat"
    backbone_types = ()
    adjustable = (*MemoryConfig.adjustable, "frozen_layers")
    sub_configs = {"text_config": AutoConfig}  # noqa: RUF012

    text_config: dict | PreTrainedConfig | None = None
    memory_layer: int | None = None
    frozen_layers: int | None = None
    memory_width: int = 256
    soft_tokens: int = 4
    vocab_size: int | None = None
    eos_token_id: int | None = None
    pad_token_id: int | None = None

    def __post_init__(self, **kwargs: Any) -> None:
        if not isinstance(self.text_config, PreTrainedConfig):
            self.text_config = AutoConfig.for_model(**self.text_config or {"model_type": "llama"})
        if self.memory_layer is None:
            self.memory_layer = self.decoder_config.num_hidden_layers // 2
        if self.frozen_layers is None:
            self.frozen_layers = min(self.decoder_config.num_hidden_layers // 5, self.memory_layer)
        self.vocab_size = self.decoder_config.vocab_size
        super().__post_init__(**kwargs)
        self.auto_map = auto_map("ModernChatConfig", "ModernForCausalLM", "CausalLM")

    @property
    def decoder_config(self) -> Any:
        """The backbone's, or its text part's if it reads images too."""
        backbone: Any = self.text_config
        return backbone.get_text_config()

    @property
    def memory_heads(self) -> int:
        return _MEMORY_HEADS

    @classmethod
    def _inherited(cls, name: Name, plain: Any, settings: Mapping[str, Any]) -> dict[str, Any]:
        with reading(name):
            if plain.is_encoder_decoder or type(plain) not in MODEL_FOR_CAUSAL_LM_MAPPING:
                raise InputError(
                    "this backbone must be a decoder-only chat model that AutoModelForCausalLM "
                    f"opens, not {plain.model_type!r}"
                )
            tokenizer = load_tokenizer(name)
            end = ChatTemplate.of(tokenizer).end[-1]
        plain.dtype = plain.get_text_config().dtype = None
        pad = end if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        return {"text_config": plain, "eos_token_id": end, "pad_token_id": pad}

    def validate_chat(self) -> None:
        layers = self.decoder_config.num_hidden_layers
        if layers > 1 and self.memory_layer not in range(1, layers):
            raise ValueError(f"memory_layer must be from 1 to {layers - 1}")
        if self.frozen_layers not in range((self.memory_layer or 0) + 1):
            raise ValueError(f"frozen_layers must be from 0 to memory_layer, {self.memory_layer}")
        if self.memory_width < 1 or self.memory_width % _MEMORY_HEADS:
            raise ValueError(f"memory_width must be a multiple of {_MEMORY_HEADS}")
        if not 1 <= self.soft_tokens <= 16:
            raise ValueError("soft_tokens must be from 1 to 16")
