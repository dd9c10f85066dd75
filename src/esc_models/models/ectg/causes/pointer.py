"""The pointer network that marks a cause: its inputs, its weights as one file, its training."""

import logging
import random
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import torch
from peft import LoraConfig, PeftModel, get_peft_model_state_dict
from torch import Tensor
from tqdm.auto import tqdm
from transformers import (
    AutoModelForQuestionAnswering,
    PreTrainedModel,
    PreTrainedTokenizerBase,
    get_linear_schedule_with_warmup,
)
from transformers.trainer_pt_utils import get_length_grouped_indices

from esc_models.core.adapter import merge_adapter
from esc_models.core.adapter_file import AdapterFile
from esc_models.core.digests import changed_base, weights_digest
from esc_models.core.errors import InputError
from esc_models.core.format import Hub, reading
from esc_models.core.hardware import best_device
from esc_models.core.tokenizer import load_tokenizer
from esc_models.core.weights import no_load_report
from esc_models.models.ectg.causes.reccon import CauseCase

logger = logging.getLogger(__name__)

POINTER_FILE = "cause_pointer.safetensors"

_HEAD = "qa_outputs"
_TEXT_TOKENS, _SIDE_TOKENS = 256, 120
_LORA = {"r": 8, "lora_alpha": 16, "target_modules": "all-linear"}
_BATCH_SIZE = 16
_LEARNING_RATE = 1e-3
# RECCON has three negative cases to each positive one, and they teach nothing about a span's ends.
_NEGATIVES_PER_POSITIVE = 0.5


class Question(NamedTuple):
    """`[CLS] context [SEP] text [SEP] emotion effect [SEP]`. The pointer marks words of the text.

    Args:
        words: For each, its first token, its last token, and its start and end in the text.
    """

    ids: list[int]
    words: list[tuple[int, int, int, int]]


def ask(tokenizer: PreTrainedTokenizerBase, case: CauseCase, context_turns: int) -> Question:
    context = " ".join(case.context[-context_turns:]) if context_turns else ""
    parts = tokenizer(
        [context, case.text, f"{case.emotion} {case.effect}"],
        add_special_tokens=False,
        split_special_tokens=True,
        verbose=False,
    )
    before, text, after = parts.encodings
    separator = [tokenizer.sep_token_id]
    ids = [tokenizer.cls_token_id, *before.ids[-_SIDE_TOKENS:], *separator * bool(context)]
    words: dict[int, tuple[int, int, int, int]] = {}
    pieces = zip(text.word_ids[:_TEXT_TOKENS], text.offsets, strict=False)
    for token, (word, (start, end)) in enumerate(pieces, len(ids)):
        first, _, start, _ = words.get(word, (token, token, start, end))
        words[word] = first, token, start, end
    ids += text.ids[:_TEXT_TOKENS] + separator + after.ids[:_SIDE_TOKENS] + separator
    return Question(ids, list(words.values()))


def point(model: Any, questions: Sequence[Question]) -> tuple[Tensor, Tensor]:
    """Log-probabilities [questions, 1 + words] of the start and of the end. Place 0 is "none"."""

    def padded(rows: Sequence[list[int]]) -> Tensor:
        tensors = [torch.tensor(row) for row in rows]
        return torch.nn.utils.rnn.pad_sequence(tensors, True, -1).to(model.device)

    def over_words(logits: Tensor, side: int) -> Tensor:
        tokens = padded([[0, *(word[side] for word in q.words)] for q in questions])
        chosen = logits.float().gather(1, tokens.clamp(min=0))
        return chosen.masked_fill(tokens < 0, -torch.inf).log_softmax(1)

    ids = padded([question.ids for question in questions])
    output = model(input_ids=ids.clamp(min=0), attention_mask=ids >= 0)
    return over_words(output.start_logits, 0), over_words(output.end_logits, 1)


@dataclass(frozen=True, eq=False)
class CausePointer(AdapterFile):
    """A LoRA adapter and a head for `backbone`. It reads `context_turns` earlier utterances."""

    metadata_key = "cause_pointer"

    backbone: str
    context_turns: int
    lora: dict[str, Any]
    weights: dict[str, Tensor] = field(repr=False)
    backbone_digest: str | None = None

    @classmethod
    def train(
        cls, cases: Sequence[CauseCase], backbone: str, context_turns: int, epochs: int, seed: int
    ) -> Self:
        with torch.random.fork_rng(), torch.enable_grad():
            torch.manual_seed(seed)
            tokenizer, base, digest = _open(backbone, {})
            model = PeftModel(base, LoraConfig(**_LORA, modules_to_save=[_HEAD])).to(best_device())
            _fit(model, _lessons(tokenizer, cases, context_turns, seed), epochs)
        weights = get_peft_model_state_dict(model, save_embedding_layers=False)
        on_cpu = {name: weight.cpu() for name, weight in weights.items()}
        return cls(backbone, context_turns, _LORA, on_cpu, digest)

    def network(self, hub: Hub) -> tuple[PreTrainedTokenizerBase, PreTrainedModel]:
        # Building a model draws random numbers, and when that happens must not change a run.
        with torch.random.fork_rng(devices=[]):
            tokenizer, base, digest = _open(self.backbone, hub)
            if self.backbone_digest not in (None, digest):
                raise changed_base("the cause extractor", self.backbone)
            head = [key for key in base.state_dict() if key.startswith(_HEAD)]
            model = merge_adapter(base, LoraConfig(**self.lora), self.weights, head)
        return tokenizer, model.to(best_device())


def _open(backbone: str, hub: Hub) -> tuple[PreTrainedTokenizerBase, PreTrainedModel, str]:
    """The backbone's tokenizer, its model, and the digest of the weights that it has.

    A plain encoder lacks the head, which is no news: it is trained here, or in the adapter.
    """
    with reading(backbone), no_load_report():
        tokenizer = load_tokenizer(backbone, **hub)
        if None in (tokenizer.cls_token_id, tokenizer.sep_token_id):
            raise InputError("the cause extractor needs an encoder with [CLS] and [SEP], as BERT")
        model, report = AutoModelForQuestionAnswering.from_pretrained(
            backbone, dtype="float32", output_loading_info=True, **hub
        )
    if absent := [key for key in report["missing_keys"] if not key.startswith(_HEAD)]:
        logger.warning("%s lacks weights, such as %s; they start at random", backbone, min(absent))
    stored = (w for key, w in model.state_dict().items() if key not in report["missing_keys"])
    return tokenizer, model, weights_digest(stored)


def _lessons(
    tokenizer: PreTrainedTokenizerBase, cases: Sequence[CauseCase], context_turns: int, seed: int
) -> list[tuple[Question, int, int]]:
    """Questions with the places of their answers' first and last words."""
    lessons = []
    for case in filter(lambda case: case.spans, cases):
        question = ask(tokenizer, case, context_turns)
        for start, end in case.spans:
            words = enumerate(question.words, 1)
            if inside := [place for place, word in words if word[3] > start and word[2] < end]:
                lessons.append((question, inside[0], inside[-1]))
    if not lessons:
        raise InputError("the cause annotations hold no span to learn from")
    negatives = [case for case in cases if not case.spans]
    random.Random(seed).shuffle(negatives)
    kept = negatives[: round(_NEGATIVES_PER_POSITIVE * len(lessons))]
    return lessons + [(ask(tokenizer, case, context_turns), 0, 0) for case in kept]


def _fit(model: PeftModel, lessons: Sequence[tuple[Question, int, int]], epochs: int) -> None:
    """A loop of its own: a Trainer here would share the accelerator state of the run's Trainer."""
    lengths = [len(question.ids) for question, *_ in lessons]
    batches: list[Tensor] = []
    for _ in range(epochs):
        like = torch.tensor(get_length_grouped_indices(lengths, _BATCH_SIZE)).split(_BATCH_SIZE)
        batches += [like[number] for number in torch.randperm(len(like))]
    optimizer = torch.optim.AdamW(
        [weight for weight in model.parameters() if weight.requires_grad], _LEARNING_RATE
    )
    schedule = get_linear_schedule_with_warmup(optimizer, len(batches) // 20, len(batches))
    # Without dropout: a few passes of LoRA do not overfit, and attention keeps its fused kernel.
    model.eval()
    for batch in tqdm(batches, desc="Training the cause extractor"):
        questions, *answers = zip(*(lessons[number] for number in batch), strict=True)
        losses = [
            torch.nn.functional.nll_loss(scores, torch.tensor(places, device=scores.device))
            for scores, places in zip(point(model, questions), answers, strict=True)
        ]
        torch.stack(losses).mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
