"""Emotion-cause spans: text in, spans with offsets out."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import astuple, dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

from esc_models.core.cache import cached_file, cached_map
from esc_models.core.errors import InputError
from esc_models.core.files import file_digest, own_cache_folder
from esc_models.core.format import (
    Hub,
    Name,
    elsewhere,
    hub_options,
    lasting_name,
    reading,
    require_file,
)
from esc_models.core.locks import LOADING
from esc_models.core.memo import Memo
from esc_models.data.corpora.public import are_public
from esc_models.data.dialogue import MAX_TEXT_CHARACTERS, Dialogue
from esc_models.data.requests import for_each
from esc_models.knowledge.emotions.detector import EmotionDetector
from esc_models.models.ectg.causes.pointer import POINTER_FILE, CausePointer, Question, ask, point
from esc_models.models.ectg.causes.reccon import CauseCase, open_reccon

DEFAULT_BACKBONE = "distilbert/distilbert-base-cased-distilled-squad"

_Asked = tuple[str, str, tuple[str, ...]]

_BATCH_SIZE = 48

# GoEmotions' Ekman groups, under RECCON's names.
_GROUPS = {
    "anger": "annoyance disapproval",
    "disgust": "",
    "fear": "nervousness",
    "happiness": "joy admiration amusement approval caring desire excitement gratitude love "
    "optimism pride relief",
    "sadness": "disappointment embarrassment grief remorse",
    "surprise": "confusion curiosity realization",
}
_EKMAN = {name: group for group, names in _GROUPS.items() for name in (group, *names.split())}


@dataclass(frozen=True, slots=True)
class Cause:
    """`text` is the given text's `[start:end]`. Below a `probability` of 0.5, "none" wins."""

    text: str
    start: int
    end: int
    emotion: str
    probability: float


def ekman_group(emotion: str) -> str:
    """One of RECCON's seven emotions for one of GoEmotions' 28; any other name is kept."""
    return _EKMAN.get(emotion.strip().lower(), emotion.strip().lower())


def _local_weights(backbone: Name) -> Iterator[str]:
    """A folder's name says nothing of what it holds now."""
    return map(file_digest, sorted(Path(backbone).glob("*.safetensors")))


def _digest(dialogue: Dialogue) -> bytes:
    return hashlib.sha256(repr([u.text for u in dialogue.utterances]).encode()).digest()


class CauseExtractor:
    """Marks the part of a text that caused its emotion. The networks load on first use."""

    def __init__(
        self, pointer: CausePointer, emotions: EmotionDetector | None = None, hub: Hub | None = None
    ) -> None:
        self.pointer, self._hub = pointer, hub or {}
        self.emotions = emotions or EmotionDetector(hub=hub)
        self._known: Memo[_Asked, tuple[int, int]] = Memo()
        self._of_corpus: dict[bytes, list[tuple[int, int]]] = {}

    @classmethod
    def from_reccon(
        cls,
        reccon: Name | None = None,
        backbone: Name = DEFAULT_BACKBONE,
        *,
        context_turns: int = 0,
        epochs: int = 1,
        seed: int = 0,
    ) -> Self:
        """Train on RECCON's training split, or take the result of the same call from the cache.

        Args:
            reccon: A file or folder in RECCON's form. With None the official one is fetched.
            context_turns: The earlier utterances that are read beside each text.
        """
        if context_turns < 0 or epochs < 1:
            raise InputError("the cause extractor needs an epoch or more, and 0 or more turns")
        cases = open_reccon(reccon).get("train", [])
        settings = lasting_name(backbone), context_turns, epochs, seed
        path = cached_file(
            own_cache_folder("cause-pointer"),  # weights, but the cases may be someone's own
            [settings, [astuple(case) for case in cases], *_local_weights(backbone)],
            lambda draft: CausePointer.train(cases, *settings).save(draft),
        )
        return cls(CausePointer.load(path))

    @classmethod
    def from_pretrained(cls, name: Name, **hub: Any) -> Self:
        """The extractor of an ECTG checkpoint or of `save_pretrained`, with our own detector."""
        with reading(name):
            pointer = CausePointer.load(require_file(name, POINTER_FILE, hub_options(hub)))
        return cls(pointer, hub=elsewhere(hub_options(hub)))

    def save_pretrained(self, folder: Name) -> None:
        Path(folder).mkdir(parents=True, exist_ok=True)
        self.pointer.save(Path(folder, POINTER_FILE))

    def __call__(
        self, text: str | Sequence[str], emotion: str | Sequence[str] | None = None
    ) -> Any:
        """The text's `Cause`, or None if it holds none; for a list of texts, a list of those.

        `emotion` is one for all texts or one for each. Without it, each text's is detected.
        """
        texts = [text] if isinstance(text, str) else list(text)
        if not all(isinstance(one, str) and len(one) <= MAX_TEXT_CHARACTERS for one in texts):
            raise InputError(f"expected texts of at most {MAX_TEXT_CHARACTERS:,} characters")
        texts = [one.encode(errors="replace").decode() for one in texts]
        emotions: Any = (
            for_each(emotion, "emotion", len(texts)) if emotion else self.emotions(texts)
        )
        if not all(isinstance(one, str) for one in emotions):
            raise InputError(f"emotion: expected a name such as 'sadness', found {emotion!r:.60}")
        best = self.best_spans([CauseCase(*pair) for pair in zip(texts, emotions, strict=True)])
        causes = [cause if cause.probability >= 0.5 else None for cause in best]
        return causes[0] if isinstance(text, str) else causes

    def best_spans(self, cases: Sequence[CauseCase]) -> list[Cause]:
        """Each case's likeliest span, even where "none" is likelier. A blank text's is empty."""
        causes = []
        for case, (question, starts, ends) in zip(cases, self.point(cases), strict=True):
            start = end = 0
            if question.words:
                best_start, first = starts[1:].cummax(0)
                last = int((best_start + ends[1:]).argmax())
                start, end = question.words[first[last]][2], question.words[last][3]
            probability = 1 - float(starts[0].exp())
            causes.append(Cause(case.text[start:end], start, end, case.emotion, probability))
        return causes

    def spans(self, dialogues: Sequence[Dialogue]) -> list[tuple[int, int]]:
        """The best span of every utterance in turn, for the emotion detected in it."""
        if self._of_corpus:
            found = [self._of_corpus.get(_digest(dialogue)) for dialogue in dialogues]
            if None not in found:
                return [span for spans in found for span in spans or ()]
        texts = [utterance.text for dialogue in dialogues for utterance in dialogue.utterances]
        return self._known(self._asked(dialogues, self.emotions(texts)), self._spans)

    def corpus_spans(self, dialogues: Sequence[Dialogue]) -> list[tuple[int, int]]:
        """`spans`, with progress bars and `cached_map`. `spans` then looks these up."""
        texts = [utterance.text for dialogue in dialogues for utterance in dialogue.utterances]
        public = are_public(dialogues)
        emotions = cached_map("emotions", self.emotions.digest, self.emotions, texts, public)
        asked = self._asked(dialogues, emotions)
        spans = cached_map("causes", self.pointer.digest, self._spans, asked, public)
        rest = map(tuple, spans)
        self._of_corpus = {_digest(d): list(islice(rest, len(d.utterances))) for d in dialogues}
        return spans

    def _asked(self, dialogues: Sequence[Dialogue], emotions: Iterable[str]) -> list[_Asked]:
        turns, detected = self.pointer.context_turns, iter(emotions)
        return [
            (u.text, next(detected), tuple(e.text for e in d.utterances[max(n - turns, 0) : n]))
            for d in dialogues
            for n, u in enumerate(d.utterances)
        ]

    def _spans(self, asked: Sequence[_Asked]) -> list[tuple[int, int]]:
        causes = self.best_spans([CauseCase(*one) for one in asked])
        return [(cause.start, cause.end) for cause in causes]

    def point(self, cases: Sequence[CauseCase]) -> Iterator[tuple[Question, Tensor, Tensor]]:
        """For each case its question, and log-probabilities [1 + words] of the start and end."""
        found: dict[int, Tensor] = {}
        with LOADING:
            tokenizer, model = self._network
        with torch.no_grad():
            questions = [
                ask(
                    tokenizer,
                    CauseCase(case.text, ekman_group(case.emotion), case.context, case.effect),
                    self.pointer.context_turns,
                )
                for case in cases
            ]
            by_length = sorted(range(len(cases)), key=lambda number: len(questions[number].ids))
            for start in range(0, len(cases), _BATCH_SIZE):
                batch = by_length[start : start + _BATCH_SIZE]
                scores = torch.stack(point(model, [questions[number] for number in batch]), 1)
                found |= dict(zip(batch, scores.cpu(), strict=True))
        for number, question in enumerate(questions):
            starts, ends = found[number][:, : 1 + len(question.words)]
            yield question, starts, ends

    @cached_property
    def _network(self) -> tuple[Any, Any]:
        return self.pointer.network(self._hub)
