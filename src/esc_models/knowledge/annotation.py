"""Emotions and ConceptNet's concepts, as a processor adds them to utterances."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import repeat
from pathlib import Path
from typing import Any, Self

from esc_models.core.format import Hub, Name, elsewhere, require_file
from esc_models.data.annotator import Annotator
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.knowledge.conceptnet.index import ConceptIndex
from esc_models.knowledge.emotions.adapter import ADAPTER_FILE, EmotionAdapter
from esc_models.knowledge.emotions.detector import BUILT_IN, EmotionDetector

INDEX_FILE = "concept_index.safetensors"


@dataclass(frozen=True)
class Knowledge(Annotator):
    """An emotion detector and a concept index. Either may be absent."""

    emotions: EmotionDetector | None = None
    concepts: ConceptIndex | None = None

    @classmethod
    def load(cls, name: Name, contents: Mapping[str, Any], hub: Hub) -> Self:
        detector, index = contents["emotions"], None
        if detector == BUILT_IN:
            detector = EmotionAdapter.load(require_file(name, ADAPTER_FILE, hub))
        if contents["concepts"]:
            index = ConceptIndex.load(require_file(name, INDEX_FILE, hub))
        return cls(None if detector is None else EmotionDetector(detector, elsewhere(hub)), index)

    def save(self, folder: Path) -> None:
        if self.emotions and self.emotions.adapter:
            self.emotions.adapter.save(folder / ADAPTER_FILE)
        if self.concepts is not None:
            self.concepts.save(folder / INDEX_FILE)

    @property
    def contents(self) -> dict[str, Any]:
        return {
            "emotions": self.emotions.name if self.emotions else None,
            "concepts": self.concepts is not None,
        }

    @property
    def licenses(self) -> dict[str, str]:
        part = "The concept index, where it is built from ConceptNet"
        return {} if self.concepts is None else {part: "cc-by-sa-4.0"}

    @property
    def digest(self) -> str:
        parts = self.emotions, self.concepts
        return "|".join("none" if part is None else part.digest for part in parts)

    def annotate(self, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
        """Give each utterance its emotion and the concepts it mentions, from its text alone."""
        texts = [utterance.text for dialogue in dialogues for utterance in dialogue.utterances]
        emotions = self.emotions(texts) if self.emotions else repeat(None)
        concepts = repeat(()) if self.concepts is None else self.concepts.mentions_in_each(texts)
        return annotated(dialogues, emotions, concepts)


def annotated(
    dialogues: Sequence[Dialogue],
    emotions: Iterable[str | None],
    concepts: Iterable[tuple[str, ...]],
) -> list[Dialogue]:
    """The dialogues with an emotion and concepts for each of their utterances in turn."""
    found = zip(emotions, concepts, strict=False)

    def noted(utterance: Utterance) -> Utterance:
        # A chat comes through here whole at every turn, and `replace` takes twice as long.
        said = utterance.speaker, utterance.text, utterance.strategy
        return Utterance(*said, *next(found), utterance.target)

    return [replace(d, utterances=tuple(map(noted, d.utterances))) for d in dialogues]
