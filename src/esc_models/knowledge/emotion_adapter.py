"""Our own emotion classifier as one file: a LoRA adapter and a head for a sentence encoder."""

import hashlib
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import safetensors.torch
from peft import LoraConfig
from safetensors import SafetensorError, safe_open
from torch import Tensor
from transformers import AutoModel, AutoModelForSequenceClassification, PreTrainedModel

from esc_models.errors import InputError
from esc_models.pretrained.lora import merge_adapter
from esc_models.pretrained.model import load_whole

ADAPTER_FILE = "emotion_adapter.safetensors"
PACKAGED_ADAPTER = Path(__file__).with_name(ADAPTER_FILE)


@dataclass(frozen=True, eq=False)
class EmotionAdapter:
    """`lora` holds the arguments of its `LoraConfig`; `weights` are named as peft saves them."""

    encoder: str
    emotions: list[str]
    lora: dict[str, Any]
    weights: dict[str, Tensor] = field(repr=False)

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, "pt") as file:
                settings = json.loads(file.metadata()["emotion_adapter"])
            return cls(**settings, weights=safetensors.torch.load(path.read_bytes()))
        except (SafetensorError, KeyError, TypeError) as error:
            raise InputError(f"{path.name} is cut off or damaged ({error})") from error

    def save(self, path: Path) -> None:
        path.write_bytes(self._bytes())

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._bytes()).hexdigest()

    def classifier(self) -> PreTrainedModel:
        """The encoder with the adapter merged in, under the head."""
        encoder = load_whole(AutoModel.from_pretrained, self.encoder)
        encoder.config.id2label = dict(enumerate(self.emotions))
        model = AutoModelForSequenceClassification.from_config(encoder.config)
        model.base_model.load_state_dict(encoder.state_dict())
        lora = LoraConfig(**self.lora, modules_to_save=["classifier"])
        return merge_adapter(model, lora, dict(self.weights))

    def _bytes(self) -> bytes:
        settings = {"encoder": self.encoder, "emotions": self.emotions, "lora": self.lora}
        return safetensors.torch.save(self.weights, {"emotion_adapter": json.dumps(settings)})
