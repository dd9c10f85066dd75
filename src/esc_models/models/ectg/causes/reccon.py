"""RECCON: for each utterance that shows an emotion, the spans of the dialogue that caused it."""

import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from esc_models.core.download import fetch_once
from esc_models.core.errors import InputError
from esc_models.data.corpora.sample import EMPATHETIC_SAMPLE, SAMPLE_CAUSES
from esc_models.data.dialogue import check_length, parse_text
from esc_models.data.formats.folders import visible_in
from esc_models.data.formats.records import read_records
from esc_models.data.splits import SPLITS, split_of_file

logger = logging.getLogger(__name__)

RECCON_URL = "https://raw.githubusercontent.com/declare-lab/RECCON/579ea8a/data/original_annotation"

_EVIDENCE, _SPANS = "expanded emotion cause evidence", "expanded emotion cause span"
_NOT_IN_THE_TEXT = "b"
_TURN = re.compile(r"([0-9]{1,9})(?:\.0+)?")
_SPELLINGS = {
    **dict.fromkeys(("happy", "happines", "excited"), "happiness"),
    "sad": "sadness",
    "surprised": "surprise",
    "angry": "anger",
}


@dataclass(frozen=True, slots=True)
class CauseCase:
    """The question whether `text` holds a cause of `emotion`.

    Args:
        context: The utterances before `text`.
        effect: The utterance that shows the emotion, or "" if that is `text` itself.
        spans: The answer, as offsets into `text`. It is empty for "none".
    """

    text: str
    emotion: str
    context: tuple[str, ...] = ()
    effect: str = ""
    spans: tuple[tuple[int, int], ...] = ()


def open_reccon(source: str | os.PathLike[str] | None) -> dict[str, list[CauseCase]]:
    """The cases at a path, the empathetic sample's by its name, or for None the official ones."""
    if source is None:
        return read_reccon(fetch_reccon())
    return read_reccon(SAMPLE_CAUSES if source == EMPATHETIC_SAMPLE else Path(source))


def fetch_reccon() -> Path:
    """The folder in the Hub's asset cache that holds the official files, downloaded if need be."""
    for split in ("train", "valid", "test"):
        url = f"{RECCON_URL}/dailydialog_{split}.json"
        file = fetch_once(url, "RECCON", read_reccon, "--reccon")
    return file.parent


def read_reccon(path: str | Path) -> dict[str, list[CauseCase]]:
    """The cases of a file or folder, by split: each emotional utterance with each up to itself.

    A training dialogue that is in the test split too is left out of training.
    """
    path = Path(path)
    dialogues: dict[str, list[tuple[tuple[str, ...], list[CauseCase]]]] = {}
    for file in _files_in(path) if path.is_dir() else [path]:
        dialogues.setdefault(split_of_file(file) or "train", []).extend(_read_file(file))
    if not any(cases for of_split in dialogues.values() for _, cases in of_split):
        raise InputError(f"{path}: no turn has an {_EVIDENCE!r}; expected RECCON's form")
    tested = {texts for texts, _ in dialogues.get("test", ())}
    if twice := sum(texts in tested for texts, _ in dialogues.get("train", ())):
        logger.info("%s: %d training dialogues are in the test split; not learned", path, twice)
        dialogues["train"] = [one for one in dialogues["train"] if one[0] not in tested]
    return {
        split: [case for _, cases in dialogues[split] for case in cases]
        for split in SPLITS
        if split in dialogues
    }


def _files_in(folder: Path) -> list[Path]:
    readable = [entry for entry in visible_in(folder) if entry.suffix.lower() == ".json"]
    if not readable:
        raise InputError(f"{folder}: no .json file in this folder")
    files = [file for file in readable if split_of_file(file)] or readable
    if aside := [file.name for file in readable if file not in files]:
        logger.warning("%s: left aside, as they name no split: %s", folder, ", ".join(aside))
    return files


def _read_file(file: Path) -> Iterator[tuple[tuple[str, ...], list[CauseCase]]]:
    dialogues = [dialogue for _, record in read_records(file) for dialogue in record.items()]
    if not dialogues:
        raise InputError(f"{file}: no dialogues in this file")
    for name, value in dialogues:
        place = f"{file}, dialogue {name!r:.60}"
        match value:
            case [[*turns]] if all(isinstance(turn, dict) for turn in turns):
                check_length(len(turns), place)
            case _:
                raise InputError(f"{place}: expected RECCON's form, [[turn, ...]]")
        places = [f"{place}, turn {number}" for number in range(1, len(turns) + 1)]
        texts = tuple(
            parse_text(turn.get("utterance"), f"{here}, utterance")
            for turn, here in zip(turns, places, strict=True)
        )
        cases = (_cases(texts, n, turn, places[n]) for n, turn in enumerate(turns))
        yield texts, [case for of_turn in cases for case in of_turn]


def _cases(
    texts: tuple[str, ...], target: int, turn: dict[str, Any], place: str
) -> Iterator[CauseCase]:
    evidence, quoted = turn.get(_EVIDENCE), turn.get(_SPANS)
    if evidence is None and quoted is None:
        return
    emotion = parse_text(turn.get("emotion"), f"{place}, emotion").lower()
    if not (isinstance(evidence, list) and isinstance(quoted, list)):
        raise InputError(f"{place}: expected the lists {_EVIDENCE!r} and {_SPANS!r}")
    if len(evidence) != len(quoted):
        raise InputError(f"{place}: {len(evidence)} turns of evidence, but {len(quoted)} spans")
    spans: dict[int, list[tuple[int, int]]] = {number: [] for number in range(target + 1)}
    for mark, quote in zip(evidence, quoted, strict=True):
        written = str(mark).strip().lower()
        if written == _NOT_IN_THE_TEXT:
            continue
        digits = _TURN.fullmatch(written)
        if not digits or not 1 <= (number := int(digits[1])) <= len(texts):
            raise InputError(f"{place}: the evidence {mark!r:.60} is no turn of this dialogue")
        quote = parse_text(quote, place)
        start = texts[number - 1].find(quote)
        if start < 0 or not quote:
            raise InputError(f"{place}: the span {quote!r:.60} is not in turn {number}")
        spans.setdefault(number - 1, []).append((start, start + len(quote)))
    for number, found in spans.items():
        effect = "" if number == target else texts[target]
        name = _SPELLINGS.get(emotion, emotion)
        yield CauseCase(texts[number], name, texts[:number], effect, tuple(found))
