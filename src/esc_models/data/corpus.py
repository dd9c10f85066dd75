"""A whole corpus: from a file, a folder, a dataset or the Hub to dialogues by split."""

import logging
from collections import Counter
from dataclasses import replace
from itertools import chain
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, TypeAlias

from esc_models.core.errors import InputError
from esc_models.data.corpora.empathetic_archive import fetch_empathetic_dialogues
from esc_models.data.corpora.esconv import ESCONV_TRAIN
from esc_models.data.corpora.hub import ESCONV_REPOSITORY, fetch_dataset, fetch_esconv, hub_name
from esc_models.data.corpora.sample import (
    EMPATHETIC_SAMPLE,
    SAMPLE,
    SAMPLE_DIALOGUES,
    SAMPLE_EMPATHETIC,
)
from esc_models.data.dialogue import Dialogue
from esc_models.data.folding import fold_turns
from esc_models.data.formats.folders import files_in
from esc_models.data.formats.layout import Layout, SessionLayout
from esc_models.data.formats.sources import Parts, read_dataset, read_file
from esc_models.data.learned import Learned
from esc_models.data.protocols import check_protocol, cut_examples
from esc_models.data.repeats import openings
from esc_models.data.sides import held_positions
from esc_models.data.splits import SPLITS, fingerprint, split_of_file
from esc_models.data.strategies import usual_spellings

if TYPE_CHECKING:
    from datasets import Dataset, DatasetDict

logger = logging.getLogger(__name__)

Corpus = dict[str, list[Dialogue]]
Source: TypeAlias = "str | Path | Dataset | DatasetDict | None"

# Stands for the official corpus where a path is asked for.
EMPATHETIC_DIALOGUES = "empathetic-dialogues"

_ALL_LEARNED = (
    "The model has already learned all that could serve for validation, so those scores will "
    "flatter it; add dialogues that it has not seen"
)
_SAMPLES: dict[object, Path] = {SAMPLE: SAMPLE_DIALOGUES, EMPATHETIC_SAMPLE: SAMPLE_EMPATHETIC}


def open_corpus(source: Source, protocol: str, layout: Layout | None = None) -> Corpus:
    """The corpus at a path, in a dataset, or of a name: ours or the Hub's. None is ESConv."""
    check_protocol(protocol)
    if not isinstance(source, str | PathLike | None):
        name = "the dataset"
        return _gather(read_dataset(source, name, protocol, layout or Layout()), name)
    name = hub_name(source) or ""
    if source is None or name == ESCONV_REPOSITORY:
        return read_corpus(fetch_esconv(), protocol, layout)
    if source == EMPATHETIC_DIALOGUES:
        return read_corpus(fetch_empathetic_dialogues(), protocol, layout)
    path = fetch_dataset(name) if name else _SAMPLES.get(source) or Path(source)
    return read_corpus(path, protocol, layout)


def read_corpus(path: str | Path, protocol: str = "merged", layout: Layout | None = None) -> Corpus:
    """The dialogues of a file, folder or archive, under those of `SPLITS` that have any.

    A dialogue's id is its split and its position there from 0, such as "test-17".
    """
    check_protocol(protocol)
    path = Path(path)
    if protocol == "paper" and (path / "multiesc").is_dir():
        path /= "multiesc"
        logger.info("%s: the paper protocol reads only this folder", path)
    return _gather(_parts(path, protocol, layout or Layout()), str(path))


def hold_out(corpus: Corpus, learned: Learned | None = None) -> Corpus:
    """Give a corpus without a validation split about a tenth of its training dialogues.

    Ids are unchanged. Neither kind of validation holds what a model has `learned` before, unless
    there is nothing else.
    """
    check_divisible(corpus)
    learned, train = learned or Learned(), corpus["train"]
    if stated := corpus.get("validation"):
        return corpus | {"validation": _unlearned(stated, learned)}
    unseen = learned.unseen(train)
    held = {n: unseen[n] or train[n] for n in held_positions(train, unseen)}
    if not held:
        logger.warning(_ALL_LEARNED)
        held = {n: train[n] for n in held_positions(train)}
    logger.info("Held out %d of %d training dialogues for validation", len(held), len(train))
    result = corpus | {
        "train": [dialogue for n, dialogue in enumerate(train) if n not in held],
        "validation": [held[n] for n in sorted(held)],
    }
    return {split: result[split] for split in SPLITS if split in result}


def check_divisible(corpus: Corpus) -> None:
    """Refuse a corpus that cannot give both a training and a validation split."""
    if not corpus.get("train"):
        raise InputError(
            f"the corpus has no train split, only {', '.join(corpus) or 'nothing'}; "
            'splits come from file names, such as train.jsonl, or from a "split" field'
        )
    if len(corpus["train"]) < 2 and not corpus.get("validation"):
        raise InputError("the corpus has one training dialogue; validation needs a second")


def _unlearned(validation: list[Dialogue], learned: Learned) -> list[Dialogue]:
    unseen = [dialogue for dialogue in learned.unseen(validation) if dialogue is not None]
    if unseen != validation and not any(cut_examples(d, "merged") for d in unseen):
        logger.warning(_ALL_LEARNED)
        return validation
    if known := len(validation) - len(unseen):
        logger.warning("Validation dialogues left out, since the model has learned them: %d", known)
    return unseen


def _parts(path: Path, protocol: str, layout: Layout) -> Parts:
    if (path / "dataset_dict.json").is_file() or (
        (path / "state.json").is_file() and any(path.glob("*.arrow"))
    ):
        from datasets import load_from_disk

        try:
            saved = load_from_disk(str(path))
        except (OSError, ValueError, KeyError) as error:
            raise InputError(f"{path}: not a whole saved dataset ({error})") from error
        yield from read_dataset(saved, str(path), protocol, layout)
        return
    files = files_in(path) if path.is_dir() else [(path, split_of_file(path))]
    # One file, or one named after each split, holds a whole corpus. Others may be sessions.
    if len(files) > max(1, len({split_of_file(file) for file, _ in files} - {None})):
        layout = SessionLayout(layout)
    joined: Counter[str] = Counter()
    for file, default in files:
        for split, dialogues in read_file(file, default, protocol, layout):
            joined[split] += 1
            yield split, dialogues
    for split, count in joined.items():
        if count > 1:
            logger.info("%s: the %s split is joined from %d files or sheets", path, split, count)


def _gather(parts: Parts, source: str) -> Corpus:
    corpus: Corpus = {split: [] for split in SPLITS}
    for split, dialogues in parts:
        if fingerprint(dialogues) == ESCONV_TRAIN:
            dialogues = [replace(dialogue, in_esconv_train=True) for dialogue in dialogues]
        corpus[split] += dialogues
    utterances = [u for split in corpus.values() for dialogue in split for u in dialogue.utterances]
    if not utterances:
        raise InputError(f"{source}: no dialogues")
    if blank := sum(not u.text for u in utterances):
        logger.warning("%s: blank messages left out: %d", source, blank)
    spellings = usual_spellings((u.strategy for u in utterances if u.text and u.strategy), source)
    read = {split: [_tidied(d, spellings) for d in each] for split, each in corpus.items() if each}
    return {
        split: [replace(dialogue, id=f"{split}-{n}") for n, dialogue in enumerate(dialogues)]
        for split, dialogues in _folded(read, source).items()
    }


def _tidied(dialogue: Dialogue, spellings: dict[str, str]) -> Dialogue:
    utterances = (
        replace(u, strategy=spellings[u.strategy]) if u.strategy in spellings else u
        for u in dialogue.utterances
        if u.text
    )
    return replace(dialogue, utterances=tuple(utterances))


def _folded(records: Corpus, source: str) -> Corpus:
    corpus = {split: fold_turns(dialogues) for split, dialogues in records.items()}
    if corpus == records:
        return records
    logger.warning(
        "%s: some records repeat another's turns, so each such reply is learned or scored once; "
        "records folded into a longer one: %d",
        source,
        sum(map(len, records.values())) - sum(map(len, corpus.values())),
    )
    starts = ({opening.digest for opening in openings(each)} for each in corpus.values())
    if torn := sum(n > 1 for n in Counter(chain.from_iterable(starts)).values()):
        logger.warning(
            "%s: conversations with records in several splits: %d; the scores may be of replies "
            "that were learned, so split by conversation",
            source,
            torn,
        )
    return corpus
