"""Equation 2: one emotion word for each utterance."""

import hashlib
import logging
from collections import OrderedDict
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from threading import Lock

import torch
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    PreTrainedModel,
    PreTrainedTokenizerBase,
)

from esc_models.errors import InputError
from esc_models.files import file_digest
from esc_models.hardware import best_device
from esc_models.knowledge.emotion_adapter import PACKAGED_ADAPTER, EmotionAdapter
from esc_models.pretrained.format import Name, reading, require_file
from esc_models.pretrained.model import load_whole

BUILT_IN = "built-in"

_BATCH_SIZE = 64
_MAX_TOKENS = 128
_REMEMBERED = 50_000

logger = logging.getLogger(__name__)


class EmotionDetector:
    """Our adapter on MiniLM, or any text classifier by Hub name or folder. Loads on first use."""

    def __init__(self, source: Name | EmotionAdapter = BUILT_IN) -> None:
        source = EmotionAdapter.load(PACKAGED_ADAPTER) if source == BUILT_IN else source
        self.adapter = source if isinstance(source, EmotionAdapter) else None
        self.name = BUILT_IN if self.adapter else str(source)
        if self.adapter is None and Path(self.name).is_dir():
            self.name = str(Path(self.name).resolve())
        # Keyed by digest, so that no conversation lingers in memory.
        self._known: OrderedDict[bytes, str] = OrderedDict()

    def __call__(self, texts: Sequence[str]) -> list[str]:
        """The likeliest emotion of each text. A text met before is not classified again."""
        keys = [hashlib.sha256(text.encode()).digest() for text in texts]
        with _LOCK:
            new = {
                key: text for key, text in zip(keys, texts, strict=True) if key not in self._known
            }
            by_length = sorted(new, key=lambda key: len(new[key]))
            for start in range(0, len(by_length), _BATCH_SIZE):
                batch = by_length[start : start + _BATCH_SIZE]
                best = self.logits([new[key] for key in batch]).argmax(-1).tolist()
                self._known.update(zip(batch, (self.labels[i] for i in best), strict=True))
            for key in keys:
                self._known.move_to_end(key)
            emotions = [self._known[key] for key in keys]
            while len(self._known) > _REMEMBERED:
                self._known.popitem(last=False)
        return emotions

    def logits(self, texts: Sequence[str]) -> torch.Tensor:
        """[texts, labels], for one batch."""
        tokenizer, model = self._classifier
        inputs = tokenizer(
            list(texts),
            padding=True,
            truncation=True,
            max_length=min(_MAX_TOKENS, tokenizer.model_max_length),
            split_special_tokens=True,
            return_tensors="pt",
        )
        with torch.no_grad():
            return model(**inputs.to(model.device)).logits.float().cpu()

    @cached_property
    def labels(self) -> list[str]:
        names = self._classifier[1].config.id2label
        return [names[number].lower() for number in range(len(names))]

    @cached_property
    def digest(self) -> str:
        """Changes whenever the classifier does."""
        if self.adapter:
            return self.adapter.digest
        if Path(self.name).is_dir():
            files = sorted(path for path in Path(self.name).iterdir() if path.is_file())
            return hashlib.sha256("".join(map(file_digest, files)).encode()).hexdigest()
        with reading(f"emotion detector {self.name}"):
            commit = require_file(self.name, "config.json", {}).parent.name
        return f"{self.name}@{commit}"

    @cached_property
    def _classifier(self) -> tuple[PreTrainedTokenizerBase, PreTrainedModel]:
        name = self.adapter.encoder if self.adapter else self.name
        # Building a model draws random numbers, and when that happens must not change a run.
        with reading(name), torch.random.fork_rng(devices=[]):
            model = self.adapter.classifier() if self.adapter else _named_classifier(name)
            tokenizer = AutoTokenizer.from_pretrained(name)
        return tokenizer, model.to(best_device()).eval()


_LOCK = Lock()


def _named_classifier(name: str) -> PreTrainedModel:
    model = load_whole(AutoModelForSequenceClassification.from_pretrained, name)
    labels = {label.lower() for label in model.config.id2label.values()}
    if "label_0" in labels:
        raise InputError("its config names no emotions in id2label, only LABEL_0 and so on")
    if others := labels - set(EmotionAdapter.load(PACKAGED_ADAPTER).emotions):
        logger.warning("%s has labels outside GoEmotions: %s", name, ", ".join(sorted(others)))
    return model
