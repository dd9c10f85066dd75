"""A whole corpus: from a file, a folder or the Hub to dialogues by split."""

import logging
import random
from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

from esc_models.data.conversation import parse_messages
from esc_models.data.dialogue import Dialogue
from esc_models.data.esconv import is_multiesc, parse_record, unwrap
from esc_models.data.protocols import check_protocol
from esc_models.data.records import read_records
from esc_models.data.sample import SAMPLE, SAMPLE_DIALOGUES
from esc_models.data.splits import (
    ESCONV_DIALOGUES,
    SPLITS,
    is_esconv,
    parse_split,
    split_of_file,
    standard_split,
)
from esc_models.data.strategies import STRATEGIES
from esc_models.errors import InputError

logger = logging.getLogger(__name__)

Corpus = dict[str, list[Dialogue]]

ESCONV_REPOSITORY = "thu-coai/esconv"

_SUFFIXES = (".txt", ".json", ".jsonl")


def open_corpus(source: str | Path | None, protocol: str) -> Corpus:
    """The corpus at a path, the bundled sample by its name, or for None the official ESConv."""
    path = fetch_esconv() if source is None else SAMPLE_DIALOGUES if source == SAMPLE else source
    return read_corpus(path, protocol)


def read_corpus(path: str | Path, protocol: str = "merged") -> Corpus:
    """The dialogues of a file or folder, under those of `SPLITS` that have any.

    A dialogue's id is its split and its position there from 0, such as "test-17".
    """
    check_protocol(protocol)
    path = Path(path)
    if protocol == "paper" and (path / "multiesc").is_dir():
        path /= "multiesc"
        logger.info("%s: the paper protocol reads only this folder", path)
    corpus: Corpus = {split: [] for split in SPLITS}
    for file in _files_in(path) if path.is_dir() else [path]:
        for split, dialogues in _read_file(file, protocol).items():
            if corpus[split]:
                logger.info("%s: added to the %s split of an earlier file", file, split)
            corpus[split] += dialogues
    _report(corpus, path)
    return {
        split: [_finished(dialogue, f"{split}-{n}") for n, dialogue in enumerate(dialogues)]
        for split, dialogues in corpus.items()
        if dialogues
    }


def hold_out(corpus: Corpus) -> Corpus:
    """Give a corpus without a validation split a tenth of its training dialogues, ids unchanged."""
    train = corpus.get("train")
    if not train:
        raise InputError(
            f"the corpus has no train split, only {', '.join(corpus) or 'nothing'}; "
            'splits come from file names, such as train.jsonl, or from a "split" field'
        )
    if corpus.get("validation"):
        return corpus
    if len(train) < 2:
        raise InputError("the corpus has one training dialogue; validation needs a second")
    held = set(random.Random(0).sample(range(len(train)), max(1, round(len(train) / 10))))
    logger.info("Held out %d of %d training dialogues for validation", len(held), len(train))
    result = corpus | {
        "train": [dialogue for n, dialogue in enumerate(train) if n not in held],
        "validation": [train[n] for n in sorted(held)],
    }
    return {split: result[split] for split in SPLITS if split in result}


def fetch_esconv() -> Path:
    """The folder in the Hub's cache that holds the official corpus, downloaded if need be."""
    from huggingface_hub import hf_hub_download

    revision = None
    for name in ("train.txt", "valid.txt", "test.txt"):
        try:
            file = hf_hub_download(ESCONV_REPOSITORY, name, repo_type="dataset", revision=revision)
        except Exception as error:  # The Hub's client lets its HTTP library's own errors through.
            cause = str(error.__cause__ or error).strip().partition("\n")[0] or type(error).__name__
            raise InputError(
                f"cannot download {name} of the Hub dataset {ESCONV_REPOSITORY} ({cause}); "
                "try again, or pass --data PATH to read a copy"
            ) from error
        # The folder is named after a commit. Asking for that one keeps the three files together.
        folder = Path(file).parent
        revision = folder.name
    return folder


def _files_in(folder: Path) -> list[Path]:
    entries = sorted(entry for entry in folder.iterdir() if not entry.name.startswith("."))
    readable = [e for e in entries if e.suffix.lower() in _SUFFIXES and not e.is_dir()]
    if not readable:
        raise InputError(f"{folder}: no {', '.join(_SUFFIXES)} file in this folder")
    files = [file for file in readable if split_of_file(file)] or readable
    if aside := [entry.name for entry in entries if entry not in files]:
        read = ", ".join(file.name for file in files)
        logger.warning("%s: reading %s; left aside: %s", folder, read, ", ".join(aside))
    return files


def _read_file(file: Path, protocol: str) -> Corpus:
    records = [(place, unwrap(record, place)) for place, record in read_records(file)]
    if not records:
        raise InputError(f"{file}: no dialogues in this file")
    dialogues = [_dialogue(record, place) for place, record in records]
    if protocol == "paper" and not any(is_multiesc(record) for _, record in records):
        raise InputError(
            f"{file}: the paper protocol needs MultiESC's files; get valid.txt and test.txt from "
            "https://github.com/lwgkzl/MultiESC and give their folder"
        )
    stated = [
        None if record.get("split") in (None, "") else parse_split(record["split"], place)
        for place, record in records
    ]
    if not any(stated) and is_esconv(dialogues):
        logger.info("%s: this is ESConv, so it gets the standard split", file)
        return standard_split(dialogues)
    if not any(stated) and len(dialogues) == ESCONV_DIALOGUES:
        logger.warning("%s: not ESConv in its authors' order, so no standard split", file)
    default = split_of_file(file) or "train"
    corpus: Corpus = {}
    for split, dialogue in zip(stated, dialogues, strict=True):
        corpus.setdefault(split or default, []).append(dialogue)
    return corpus


def _dialogue(record: dict[str, Any], place: str) -> Dialogue:
    if record.get("dialog") is not None:
        dialogue = parse_record(record, place)
    elif record.get("messages") is not None:
        dialogue = parse_messages(record["messages"], record.get("situation"), place)
    else:
        raise InputError(
            f'{place}: no "dialog" or "messages" list; the keys are {[*record]!r:.120}'
        )
    if not any(utterance.text for utterance in dialogue.utterances):
        raise InputError(f"{place}: empty conversation")
    return dialogue


def _finished(dialogue: Dialogue, id: str) -> Dialogue:
    return replace(dialogue, id=id, utterances=tuple(u for u in dialogue.utterances if u.text))


def _report(corpus: Corpus, path: Path) -> None:
    utterances = [u for split in corpus.values() for dialogue in split for u in dialogue.utterances]
    if blank := sum(not u.text for u in utterances):
        logger.warning("%s: blank messages left out: %d", path, blank)
    labels = Counter(u.strategy for u in utterances if u.text and u.strategy)
    if others := [f"{name!r} ({n})" for name, n in labels.most_common() if name not in STRATEGIES]:
        logger.warning("%s: kept labels outside ESConv's eight: %s", path, ", ".join(others))
