"""Dialogues with their emotions and concepts as a `Dataset`. Only public ones are cached."""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import datasets
from datasets.exceptions import DatasetGenerationError
from datasets.utils import tqdm

from esc_models.core.errors import InputError
from esc_models.data.annotator import Annotator
from esc_models.data.corpora.public import are_public
from esc_models.data.dialogue import CHAT_ROLES, Dialogue, Utterance, parse_speaker
from esc_models.version import __version__

_DIALOGUES_AT_ONCE = 64
_TEXT = datasets.Value("string")
_MESSAGE = dict.fromkeys(("role", "content", "strategy", "emotion"), _TEXT) | {
    "concepts": datasets.List(_TEXT),
    "weight": datasets.Value("int8"),
}
_FEATURES = datasets.Features(
    {"id": _TEXT, "situation": _TEXT, "messages": datasets.List(_MESSAGE)}
)


def annotate_split(
    split: str, dialogues: Sequence[Dialogue], annotator: Annotator
) -> datasets.Dataset:
    """A row for each dialogue: from the `datasets` cache if all are public, and else in memory."""
    if are_public(dialogues):
        return _CachingBuilder(split, dialogues, annotator).build()
    rows = tqdm(_rows(dialogues, annotator), f"Annotating {split} split", len(dialogues))
    return datasets.Dataset.from_list(list(rows), _FEATURES)


def _rows(dialogues: Sequence[Dialogue], annotator: Annotator) -> Iterator[dict[str, Any]]:
    for start in range(0, len(dialogues), _DIALOGUES_AT_ONCE):
        annotated = annotator.annotate(dialogues[start : start + _DIALOGUES_AT_ONCE])
        yield from map(dialogue_to_row, annotated)


class _CachingBuilder(datasets.GeneratorBasedBuilder):
    """Builds one split, so that scoring on it neither waits for nor touches the others."""

    def __init__(self, split: str, dialogues: Sequence[Dialogue], annotator: Annotator) -> None:
        self._split, self._dialogues, self._annotator = split, dialogues, annotator
        digest = hashlib.sha256(f"{__version__}|{split}|{annotator.digest}".encode())
        for dialogue in dialogues:
            digest.update(json.dumps(dialogue_to_row(dialogue)).encode())
        super().__init__(dataset_name="esc_models_dialogues", hash=digest.hexdigest()[:32])

    def build(self) -> datasets.Dataset:
        try:
            self.download_and_prepare()
        except DatasetGenerationError as error:
            if isinstance(error.__cause__, InputError):
                raise error.__cause__ from None
            raise
        return self.as_dataset(self._split)

    def _info(self) -> datasets.DatasetInfo:
        return datasets.DatasetInfo(features=_FEATURES)

    def _split_generators(self, dl_manager: object) -> list[datasets.SplitGenerator]:
        generator = datasets.SplitGenerator(self._split)
        generator.split_info.num_examples = len(self._dialogues)  # the progress bar's total
        return [generator]

    def _generate_examples(self) -> Iterator[tuple[int, dict[str, Any]]]:
        yield from enumerate(_rows(self._dialogues, self._annotator))


def dialogue_to_row(dialogue: Dialogue) -> dict[str, Any]:
    messages = [
        {
            "role": CHAT_ROLES[utterance.speaker],
            "content": utterance.text,
            "strategy": utterance.strategy,
            "emotion": utterance.emotion,
            "concepts": list(utterance.concepts),
            "weight": int(utterance.target),
        }
        for utterance in dialogue.utterances
    ]
    return {"id": dialogue.id, "situation": dialogue.situation, "messages": messages}


def row_to_dialogue(row: Mapping[str, Any]) -> Dialogue:
    utterances = tuple(
        Utterance(
            parse_speaker(message["role"], row["id"]),
            message["content"],
            message["strategy"],
            message["emotion"],
            tuple(message["concepts"]),
            target=message.get("weight") != 0,
        )
        for message in row["messages"]
    )
    return Dialogue(utterances, row["situation"], row["id"])
