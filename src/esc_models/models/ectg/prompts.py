"""ECTG's predicted concepts as prompts for a causal language model."""

from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

from datasets import Dataset
from tqdm.auto import tqdm
from transformers import BatchFeature

from esc_models.core.errors import InputError
from esc_models.core.format import Name, reading
from esc_models.core.hardware import best_device
from esc_models.core.loading import load_pretrained
from esc_models.core.tokenizer import load_tokenizer
from esc_models.data.corpus import EMPATHETIC_DIALOGUES, hold_out, open_corpus
from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import cut_examples
from esc_models.data.requests import parse_requests
from esc_models.data.splits import parse_split
from esc_models.models.ectg.forcing import parse_concepts

_BATCH_SIZE = 32


class ConceptPrompts:
    """Prompts in DialoGPT's form: each message, then the concepts, each with an end token after it.

    Args:
        language_model: The name or folder of the causal model whose tokenizer spells them.
        ectg: The checkpoint that predicts the concepts. With None the prompts have none.
        max_context_tokens: The latest tokens of the conversation that are kept.
        max_reply_tokens: The tokens of a reply that are learned, or written.
    """

    def __init__(
        self,
        language_model: Name,
        ectg: Name | None,
        max_context_tokens: int = 128,
        max_reply_tokens: int = 64,
    ) -> None:
        if min(max_context_tokens, max_reply_tokens) < 2:
            raise InputError("max_context_tokens and max_reply_tokens must be at least 2")
        self.max_context_tokens, self.max_reply_tokens = max_context_tokens, max_reply_tokens
        with reading(language_model):
            self.tokenizer = load_tokenizer(language_model)
            if self.tokenizer.eos_token is None:
                raise InputError("its tokenizer has no end token, so it is no causal model's")
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self._model = self._processor = None
        if ectg is not None:
            self._model, self._processor = load_pretrained(ectg)
            if not getattr(self._model.config, "use_graph", False):
                raise InputError(f"{ectg}: only an ECTG model with a graph predicts concepts")
            self._model.to(best_device())

    def __call__(self, conversations: Any, situation: Any = None, concepts: Any = None) -> Dataset:
        """`prompt_ids` and `concepts` for a conversation or a list, in the pipeline's forms."""
        requests, _ = parse_requests(conversations, situation, concepts=concepts)
        predicted = self._predict([request.dialogue for request in requests])
        given = (parse_concepts(request.concepts) for request in requests)
        return Dataset.from_list(
            [
                self._prompt(request.dialogue, own if words is None else words)
                for request, own, words in zip(requests, predicted, given, strict=True)
            ]
        )

    def examples(self, path: str | Path | None, split: str, limit: int | None = None) -> Dataset:
        """A split's prompts with `id`, `reference`, and the Trainer's `input_ids` and `labels`.

        With None for `path`, EmpatheticDialogues is fetched. `limit` takes the first examples.
        """
        corpus = open_corpus(EMPATHETIC_DIALOGUES if path is None else path, "merged")
        if (split := parse_split(split, "split")) != "test" and "train" in corpus:
            corpus = hold_out(corpus, self._processor.learned if self._processor else None)
        if split not in corpus:
            raise InputError(f"the corpus has no {split} split; it has {', '.join(corpus)}")
        examples = [e for dialogue in corpus[split] for e in cut_examples(dialogue, "merged")]
        examples = examples[:limit]
        contexts = [Dialogue(e.context, e.dialogue.situation) for e in examples]
        rows = []
        for example, context, words in zip(
            examples, contexts, self._predict(contexts), strict=True
        ):
            row = self._prompt(context, words)
            reply = self._ended([example.reply])[: self.max_reply_tokens]
            row["input_ids"] = row["prompt_ids"] + reply
            row["labels"] = [-100] * len(row["prompt_ids"]) + reply
            rows.append(row | {"id": example.id, "reference": example.reply})
        return Dataset.from_list(rows)

    def write(self, model: Any, prompts: Dataset, **options: Any) -> list[str]:
        """The language model's reply to each prompt. `options` go to its `generate`."""
        options = {
            "max_new_tokens": self.max_reply_tokens,
            "eos_token_id": self.tokenizer.eos_token_id,
            "pad_token_id": self.tokenizer.pad_token_id,
        } | options
        replies: list[str] = []
        for batch in prompts.select_columns("prompt_ids").iter(_BATCH_SIZE):
            inputs = self.tokenizer.pad(
                {"input_ids": batch["prompt_ids"]}, padding_side="left", return_tensors="pt"
            ).to(model.device)
            ids = model.generate(**inputs, **options)[:, inputs["input_ids"].size(1) :]
            replies += self.tokenizer.batch_decode(
                ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
        return [reply.strip() for reply in replies]

    def _predict(self, contexts: Sequence[Dialogue]) -> Sequence[list[str] | None]:
        if self._model is None or self._processor is None:
            return [None] * len(contexts)
        found = []
        starts = range(0, len(contexts), _BATCH_SIZE)
        for start in tqdm(starts, desc="Predicting concepts", delay=2):
            rows = self._processor.prepare(contexts[start : start + _BATCH_SIZE])
            inputs = BatchFeature(self._processor.collate(rows), tensor_type="pt")
            found += self._model.predict_concepts(**inputs.to(self._model.device))
        return found

    def _prompt(self, context: Dialogue, concepts: list[str] | None) -> dict[str, Any]:
        texts = [context.situation, *(utterance.text for utterance in context.utterances)]
        latest = [text for text in texts if text][-self.max_context_tokens :]
        ids = self._ended(latest or [""])[-self.max_context_tokens :]
        if concepts is not None:
            ids += self._ended(["Concepts: " + ", ".join(concepts)])
        return {"prompt_ids": ids, "concepts": concepts or []}

    def _ended(self, texts: list[str]) -> list[int]:
        spelled = self.tokenizer(
            texts, add_special_tokens=False, split_special_tokens=True, verbose=False
        )
        end = self.tokenizer.eos_token_id
        return list(chain.from_iterable((*ids, end) for ids in spelled["input_ids"]))
