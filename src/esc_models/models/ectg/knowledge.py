"""What ECTG's processor knows: emotions, their causes, and the graph learned from those."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from esc_models.core.format import Hub, Name, elsewhere, require_file
from esc_models.core.memo import Memo
from esc_models.data.annotator import Annotator
from esc_models.data.dialogue import Dialogue
from esc_models.knowledge.annotation import Knowledge, annotated
from esc_models.knowledge.emotions.detector import EmotionDetector
from esc_models.models.ectg.causes.extractor import CauseExtractor
from esc_models.models.ectg.causes.pointer import POINTER_FILE, CausePointer
from esc_models.models.ectg.graph.learning import words_within
from esc_models.models.ectg.graph.transitions import GRAPH_FILE, TransitionGraph


@dataclass(frozen=True)
class CauseKnowledge(Annotator):
    """
    Args:
        causes: None is "w/o span analysis", which has no use for emotions either.
        graph: None until it is learned, and in "w/o graph".
        only_causes: Take an utterance's concepts from its cause span alone, as "w/o graph" does.
    """

    causes: CauseExtractor | None = None
    graph: TransitionGraph | None = None
    only_causes: bool = False
    _known: Memo = field(default_factory=Memo, init=False, repr=False, compare=False)

    @classmethod
    def load(cls, name: Name, contents: Mapping[str, Any], hub: Hub) -> Self:
        causes = graph = None
        if contents["causes"]:
            emotions = Knowledge.load(name, {**contents, "concepts": False}, hub).emotions
            pointer = CausePointer.load(require_file(name, POINTER_FILE, hub))
            causes = CauseExtractor(pointer, emotions, elsewhere(hub))
        if contents["graph"]:
            graph = TransitionGraph.load(require_file(name, GRAPH_FILE, hub))
        return cls(causes, graph, contents["only_causes"])

    def save(self, folder: Path) -> None:
        Knowledge(self.emotions).save(folder)
        if self.causes:
            self.causes.save_pretrained(folder)
        if self.graph is not None:
            self.graph.save(folder / GRAPH_FILE)

    @property
    def emotions(self) -> EmotionDetector | None:
        return self.causes.emotions if self.causes else None

    @property
    def contents(self) -> dict[str, Any]:
        return {
            "emotions": self.emotions.name if self.emotions else None,
            "causes": self.causes is not None,
            "graph": self.graph is not None,
            "only_causes": self.only_causes,
        }

    @property
    def backbones(self) -> dict[str, str]:
        own = {"cause extractor's backbone": self.causes.pointer.backbone} if self.causes else {}
        return super().backbones | own

    @property
    def licenses(self) -> dict[str, str]:
        terms = "RECCON states none; its dialogues are DailyDialog's, cc-by-nc-sa-4.0"
        return {"The cause extractor, where it is trained on RECCON": terms} if self.causes else {}

    @property
    def digest(self) -> str:
        """Of all that the graph and the annotations depend on, beside the dialogues."""
        if not self.causes:
            return "words"
        return f"{self.causes.emotions.digest}|{self.causes.pointer.digest}|{self.only_causes}"

    def annotate(self, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
        """Give each utterance the lemmas of its content words, from the words so far alone."""
        texts = [utterance.text for dialogue in dialogues for utterance in dialogue.utterances]
        spans = [(0, len(text)) for text in texts]
        if self.causes and self.only_causes:
            spans = self.causes.spans(dialogues)
        lemmas = self._known(list(zip(texts, spans, strict=True)), _lemmas)
        emotions = (utterance.emotion for d in dialogues for utterance in d.utterances)
        return annotated(dialogues, emotions, lemmas)


def _lemmas(spans: Sequence[tuple[str, tuple[int, int]]]) -> list[tuple[str, ...]]:
    found = (words_within(text, *span) for text, span in spans)
    return [tuple(dict.fromkeys(word.lemma for word in words)) for words in found]
