"""What a processor knows beyond the words, and how a checkpoint keeps it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from esc_models.core.format import Hub, Name
from esc_models.data.dialogue import Dialogue


class Annotator:
    """This one knows nothing."""

    @property
    def emotions(self) -> Any:
        """A function from texts to an emotion for each, or None."""
        return None

    def annotate(self, dialogues: Sequence[Dialogue]) -> list[Dialogue]:
        """The dialogues with each utterance's emotion and concepts."""
        return list(dialogues)

    @property
    def digest(self) -> str:
        """Of all that the annotations depend on, beside the dialogues."""
        return "none"

    @property
    def contents(self) -> dict[str, Any]:
        """For `processor_config.json`: which parts it has."""
        return {}

    @property
    def backbones(self) -> dict[str, str]:
        """The models that its parts rest on, which a checkpoint only names."""
        return {"emotion detector": self.emotions.name} if self.emotions else {}

    @property
    def licenses(self) -> dict[str, str]:
        """For a card: its parts whose data has terms, and those."""
        return {}

    def save(self, folder: Path) -> None:
        pass

    @classmethod
    def load(cls, name: Name, contents: Mapping[str, Any], hub: Hub) -> Self:
        return cls()
