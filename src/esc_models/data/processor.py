"""What the models' processors share: messages in, knowledge added, and all of it saved."""

import copy
import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from inspect import signature
from itertools import compress
from math import inf
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import torch
from datasets import List, Value
from transformers import BatchFeature, ProcessorMixin
from transformers.utils import to_py_obj

from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import check_agrees
from esc_models.core.format import (
    FORMAT_VERSION,
    SHIM,
    InstalledCode,
    Name,
    check_format,
    find_file,
    hub_options,
    read_json,
    reading,
    write_shim,
)
from esc_models.core.spec import specs, stored_spec
from esc_models.core.tokenizer import check_tokenizer, load_tokenizer, text_ids
from esc_models.data.annotator import Annotator
from esc_models.data.dialogue import Dialogue
from esc_models.data.learned import Learned
from esc_models.data.learned_file import LEARNED_FILE, load_learned, save_learned
from esc_models.data.protocols import Example
from esc_models.data.requests import Request, parse_requests


class DialogueProcessor(InstalledCode, ProcessorMixin):
    """Subclasses take `tokenizer` and JSON settings in `__init__`, and say how to encode.

    Each setting is kept under its name, `max_source_length` and `max_reply_length` among them.
    """

    # What it may write into a checkpoint beside transformers' own files.
    files: ClassVar[tuple[str, ...]] = (LEARNED_FILE,)
    knowledge: Any = Annotator()
    # Not among the settings, which are JSON and key caches.
    learned = Learned()
    from_checkpoint = False
    takes_concepts = False

    @classmethod
    def from_backbone(cls, backbone: Name, **settings: Any) -> Self:
        """One to fit, with the backbone's tokenizer. One of our checkpoints gives its own."""
        with reading(backbone):
            if not stored_spec(read_json(backbone, "config.json", {})):
                return cls(load_tokenizer(backbone), **settings)
        processor = cls.from_pretrained(backbone)
        check_agrees(backbone, processor.to_dict(), settings)
        return processor

    @classmethod
    def preview(cls, name: Name, conceptnet: Name | None, train: Sequence[Dialogue]) -> Self:
        """A checkpoint's, as fine-tuning on `train` would have it."""
        return cls.from_pretrained(name, conceptnet=conceptnet)

    def encode(self, dialogue: Dialogue, stops: Sequence[int]) -> list[dict[str, Any]]:
        """For each stop, the model's inputs after `utterances[:stop]`, and any `concepts`.

        The dialogue is annotated already. Training, evaluation and chat all come through here.
        """
        raise NotImplementedError

    def encode_reply(self, example: Example, limit: int | None = None) -> dict[str, Any]:
        """`labels` and the text `reference`, of at most the first `limit` tokens."""
        [ids] = text_ids(self.tokenizer, [example.reply])
        reference, ids = self._first_tokens(example.reply, ids, limit)
        labels = [self.tokenizer.bos_token_id, *ids, self.tokenizer.eos_token_id]
        # A reply too long loses its end token too, lest the model learn to stop mid-sentence.
        return {"labels": labels[: self.max_reply_length], "reference": reference}

    def columns(self, packed: bool) -> dict[str, Any]:
        """The features of what those two give, or of a row that `pack` gives."""
        texts = dict.fromkeys(("id", "gold_strategy", "reference"), Value("string"))
        return dict.fromkeys(("input_ids", "labels"), List(Value("int32"))) | texts

    def collate(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, np.ndarray]:
        """Pad encoded rows into a batch of the model's arguments, leaving out all else."""
        ids = pad_rows([row["input_ids"] for row in rows], self.tokenizer.pad_token_id)
        batch = {
            "input_ids": ids,
            "attention_mask": pad_rows([[1] * len(r["input_ids"]) for r in rows], 0),
        }
        if "labels" in rows[0]:
            batch["labels"] = pad_rows([row["labels"] for row in rows], -100)
        return batch

    def kept_messages(self, dialogue: Dialogue, stops: Sequence[int]) -> list[int]:
        """For each stop, the messages that `encode` holds whole; a situation counts as one.

        The dialogue need not be annotated. This and the next two serve `esc-models inspect`.
        """
        raise NotImplementedError

    def reply_lengths(self, replies: Sequence[str]) -> list[int]:
        """The number of each reply's labels before `max_reply_length` cuts them."""
        return [len(ids) + 2 for ids in text_ids(self.tokenizer, replies)]

    def describe(self, row: Mapping[str, Any]) -> dict[str, Any]:
        """In words, what an encoded example holds beside its text."""
        return {}

    def token_kinds(self, row: Mapping[str, Any]) -> list[str]:
        """For a report: the part of the source that each of an example's `input_ids` is in."""
        return ["history"] * len(row["input_ids"])

    def review(self, row: Mapping[str, Any], reply: Mapping[str, Any]) -> dict[str, Any]:
        """What an evaluation adds to a reply, once that is written, from its encoded example.

        A report lists the words in `shown` under their titles.
        """
        return {}

    def score_choices(self, real: np.ndarray, *choices: np.ndarray) -> dict[str, Any]:
        """Of what `forward` gives after the losses. `real` is false for a padding reply."""
        return {}

    def fit(self, dialogues: Iterable[Dialogue]) -> Self:
        """A copy that has `learned` these annotated training dialogues too."""
        fitted = copy.copy(self)
        fitted.learned = self.learned | Learned.of(dialogues)
        return fitted

    def check_matches(self, config: Any) -> None:
        """Refuse a model that would misread its rows."""
        self._check_tokenizers(vars(config))

    def pack(self, examples: Iterable[Mapping[str, Any]]) -> Iterable[Mapping[str, Any]]:
        """Consecutive examples in as few rows as the model allows."""
        return examples

    def count_replies(self, row: Mapping[str, Any]) -> int:
        return 1

    def forced(self, concepts: object) -> dict[str, Any]:
        """What a conversation's own concepts change in its encoded row."""
        return {}

    def explain(self, request: Request | None) -> dict[str, Any]:
        """What it adds to the pipeline's reply. For None, the same keys with nothing in them."""
        return {}

    def check_concepts(self, concepts: object) -> None:
        if concepts is not None and not self.takes_concepts:
            raise InputError("this model cannot be given concepts; steer it with a strategy")

    @property
    def vocabulary_digest(self) -> str:
        vocabulary = json.dumps(self.tokenizer.get_vocab(), sort_keys=True)
        return hashlib.sha256(vocabulary.encode()).hexdigest()[:12]

    @property
    def has_concepts(self) -> bool:
        """Whether any concepts reach the model."""
        return self.takes_concepts

    def signature_fields(self, protocol: str) -> dict[str, str]:
        """What scores under `protocol` owe to this processor, for their signature."""
        return {"vocabulary": self.vocabulary_digest}

    def prepare(self, dialogues: Sequence[Dialogue]) -> list[dict[str, Any]]:
        """For each dialogue, the encoded row from which its next reply is written."""
        annotated = self.knowledge.annotate(dialogues)
        return [self.encode(dialogue, [len(dialogue.utterances)])[0] for dialogue in annotated]

    def prepare_requests(self, requests: Sequence[Request]) -> list[dict[str, Any]]:
        rows = self.prepare([request.dialogue for request in requests])
        return [row | self.forced(r.concepts) for row, r in zip(rows, requests, strict=True)]

    def __call__(
        self,
        messages: Any,
        situation: str | Sequence[str | None] | None = None,
        return_tensors: str | None = None,
        padding: bool = True,
        *,
        concepts: Any = None,
    ) -> BatchFeature:
        """Encode a conversation, or a list of them, as one padded batch.

        `padding` is accepted for habit's sake: the rows of a batch are always padded.
        `concepts` are words to write from, in place of those that it would predict.
        """
        self.check_concepts(concepts)
        requests, _ = parse_requests(messages, situation, concepts=concepts)
        batch = self.collate(self.prepare_requests(requests))
        if return_tensors is None:
            return BatchFeature({key: array.tolist() for key, array in batch.items()})
        return BatchFeature(batch, tensor_type=return_tensors)

    def apply_chat_template(
        self,
        conversation: Any,
        tokenize: bool = False,
        return_dict: bool = False,
        add_generation_prompt: bool = True,
        **kwargs: Any,
    ) -> Any:
        """The inputs that a call gives, their ids alone, or, to look at, their text.

        The decoder always writes the next turn, so `add_generation_prompt` changes nothing.
        """
        inputs = self(conversation, **kwargs)
        if tokenize:
            return inputs if return_dict else inputs["input_ids"]
        rows = zip(inputs["input_ids"], inputs["attention_mask"], strict=True)
        texts = [self.tokenizer.decode([*map(int, compress(ids, mask))]) for ids, mask in rows]
        _, is_batch = parse_requests(conversation, kwargs.get("situation"))
        return texts if is_batch else texts[0]

    def decode(self, token_ids: Any, *args: Any, **kwargs: Any) -> Any:
        """The tokenizer's, less the -100 with which the Trainer pads labels and predictions."""
        return super().decode(_unpadded(to_py_obj(token_ids)), *args, **kwargs)

    def batch_decode(self, sequences: Any, *args: Any, **kwargs: Any) -> list[str]:
        return super().batch_decode(_unpadded(to_py_obj(sequences)), *args, **kwargs)

    def decode_replies(self, ids: Any) -> list[str]:
        """The text of generated ids or of labels, whichever way they are padded."""
        texts = self.batch_decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        return [text.strip() for text in texts]

    def to_dict(self) -> dict[str, Any]:
        settings = [name for name in signature(type(self)).parameters if name != "tokenizer"]
        # The Auto classes know only this one, whose `from_pretrained` finds a subclass.
        root = [c for c in type(self).__mro__ if DialogueProcessor in c.__bases__][-1].__name__
        return {
            **{name: getattr(self, name) for name in settings},
            "knowledge": self.knowledge.contents,
            "format_version": FORMAT_VERSION,
            "processor_class": root,
            "auto_map": {"AutoProcessor": f"{SHIM}.{root}"},
        } | ({} if root == type(self).__name__ else {"subclass": type(self).__name__})

    def save_pretrained(self, save_directory: Name, *args: Any, **kwargs: Any) -> list[str]:
        return super().save_pretrained(str(save_directory), *args, **kwargs)

    def to_json_file(self, json_file_path: Name) -> None:
        """`save_pretrained` writes through here, after it has begun to track files to upload."""
        folder = Path(json_file_path).parent
        write_shim(folder)
        self._save_parts(folder)
        super().to_json_file(json_file_path)

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Name, **kwargs: Any) -> Self:
        """Open a checkpoint's processor. Keywords that name its settings replace them.

        `conceptnet`, a dump or an index, takes the place of the checkpoint's index or of its lack.
        """
        name, hub = pretrained_model_name_or_path, hub_options(kwargs)
        with reading(name):
            stored = read_json(name, "processor_config.json", hub)
            check_format(stored)
            cls = cls._class_for(stored.get("subclass") or stored.get("processor_class"))
            for file in ("tokenizer.json", "tokenizer_config.json"):
                read_json(name, file, hub)
            stored |= {"tokenizer": load_tokenizer(name, **hub), **kwargs}
            if missing := {"knowledge", *signature(cls).parameters} - stored.keys():
                raise InputError(f"processor_config.json is incomplete: it has no {min(missing)}")
            processor = cls(**{key: stored[key] for key in signature(cls).parameters})
            processor.from_checkpoint = True
            processor._load_parts(name, stored["knowledge"], hub)
            has_model = find_file(name, "config.json", hub)
            config = read_json(name, "config.json", hub) if has_model else {}
            if "format_version" in config:
                processor._check_tokenizers(config)
        if kwargs.get("conceptnet") is not None:
            processor._attach_conceptnet(name, kwargs["conceptnet"])
        return processor

    @classmethod
    def _class_for(cls, saved_by: str | None) -> Any:
        if saved_by in (None, *(parent.__name__ for parent in cls.__mro__)):
            return cls
        for spec in specs():
            if spec.processor.__name__ == saved_by and issubclass(spec.processor, cls):
                return spec.processor
        raise InputError(
            f"its processor was saved by {saved_by}; open it with that class, or make that the "
            "processor_class of a registered model"
        )

    def _first_tokens(self, reply: str, ids: list[int], limit: int | None) -> tuple[str, list[int]]:
        """A reply's text and its ids, both cut to `limit` tokens."""
        if limit is None or len(ids) <= limit:
            return reply, ids
        return self.decode_replies(np.array([ids[:limit]]))[0], ids[:limit]

    def _check_tokenizers(self, config: Mapping[str, Any]) -> None:
        own = config.get("tokenizer_digest"), config["vocab_size"]
        check_tokenizer(self.tokenizer.backend_tokenizer, "tokenizer", *own)

    def _save_parts(self, folder: Path) -> None:
        self.knowledge.save(folder)
        save_learned(self.learned, folder)

    def _load_parts(self, name: Name, contents: Mapping[str, Any], hub: dict[str, Any]) -> None:
        self.knowledge = self.knowledge.load(name, contents, hub)
        self.learned = load_learned(name, hub)

    def _attach_conceptnet(self, name: Name, source: Name) -> None:
        raise InputError(f"{name}: this model has no use for ConceptNet")


class DialogueCollator:
    def __init__(self, processor: DialogueProcessor) -> None:
        self.processor = processor

    def __call__(self, rows: Sequence[Mapping[str, Any]]) -> dict[str, torch.Tensor]:
        return {key: torch.from_numpy(array) for key, array in self.processor.collate(rows).items()}


def _unpadded(ids: Any) -> Any:
    """An id, or lists of them to any depth, without the negative ones."""
    if not isinstance(ids, list):
        return ids if ids >= 0 else []
    return [_unpadded(part) for part in ids if isinstance(part, list) or part >= 0]


def pad_rows(
    rows: Sequence[Sequence[int]], value: int, limit: float = inf, step: int = 1
) -> np.ndarray:
    """[rows, length], where the length is rounded up to a multiple of `step` within `limit`."""
    longest = max(1, *map(len, rows))
    length = int(min(longest + -longest % step, limit))
    padded = np.full((len(rows), length), value, dtype=np.int64)
    for target, row in zip(padded, rows, strict=True):
        target[: len(row)] = row
    return padded
