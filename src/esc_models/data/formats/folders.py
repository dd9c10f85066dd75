"""Which files of a folder are the corpus."""

import logging
from collections.abc import Iterable
from pathlib import Path

import yaml

from esc_models.core.errors import InputError
from esc_models.data.formats.forms import corpus_records, form_of, unwrap
from esc_models.data.formats.layout import Layout
from esc_models.data.formats.records import read_text
from esc_models.data.splits import split_of_file, split_of_name

logger = logging.getLogger(__name__)

JSON_SUFFIXES = (".txt", ".json", ".jsonl")
DELIMITED_SUFFIXES = (".csv", ".tsv")
EXCEL_SUFFIXES = (".xlsx", ".xlsm")
SUFFIXES = (*DELIMITED_SUFFIXES, *JSON_SUFFIXES, *EXCEL_SUFFIXES, ".parquet")
CARD = "README.md"

# Excel keeps a "~$" file beside one that is open.
_HIDDEN = (".", "~$")


def files_in(folder: Path) -> list[tuple[Path, str | None]]:
    """Each with the split that its path gives, or the folder's dataset card."""
    if _declares_files(folder / CARD):
        return _dataset_files(folder)
    entries = visible_in(folder)
    if not _of_kind(entries, SUFFIXES):
        entries = [inner for entry in entries for inner in _opened(entry)]
    readable = _of_kind(entries, JSON_SUFFIXES)
    kinds = (_of_kind(entries, k) for k in (DELIMITED_SUFFIXES, EXCEL_SUFFIXES, (".parquet",)))
    # A stray table gives way to JSON dialogues, and a README.txt to tables.
    if (tables := next(filter(None, kinds), [])) and not any(map(_is_corpus, readable)):
        readable = tables
    if not readable:
        raise InputError(f"{folder}: no {', '.join(SUFFIXES)} file in this folder")
    splits = {file: _split_of_path(file, folder) for file in readable}
    files = [file for file in readable if splits[file]] or readable
    if aside := [entry for entry in sorted({*entries} - {*files}) if entry.name != CARD]:
        names = (", ".join(str(e.relative_to(folder)) for e in some) for some in (files, aside))
        logger.warning("%s: reading %.300s; left aside: %s", folder, *names)
    return [(file, splits[file]) for file in files]


def visible_in(folder: Path) -> list[Path]:
    return sorted(e for e in folder.iterdir() if not e.name.startswith(_HIDDEN))


def known_splits(names: Iterable[object], source: str | Path) -> dict[object, str | None]:
    """Those of a dataset's splits that are ours. Its only one is read whatever it is called."""
    splits = {name: split_of_name(str(name)) for name in names}
    if len(splits) == 1:
        return splits
    if aside := [str(name) for name, split in splits.items() if not split]:
        if len(aside) == len(splits):
            raise InputError(
                f"{source}: none of the splits {aside!r:.200} is train, validation or test"
            )
        logger.warning("%s: splits left aside: %s", source, ", ".join(aside))
    return {name: split for name, split in splits.items() if split}


def _of_kind(entries: list[Path], suffixes: tuple[str, ...]) -> list[Path]:
    return [entry for entry in entries if entry.suffix.lower() in suffixes and not entry.is_dir()]


def _opened(entry: Path) -> list[Path]:
    """The files at any depth of a folder that is called "data" or after a split."""
    if not (entry.is_dir() and (entry.name.lower() == "data" or split_of_name(entry.name))):
        return [entry]
    found = (file for file in sorted(entry.rglob("*")) if not file.is_dir())
    return [f for f in found if not any(p.startswith(_HIDDEN) for p in f.relative_to(entry).parts)]


def _split_of_path(file: Path, folder: Path) -> str | None:
    """The innermost part decides, but "Train" beats a longer name such as "test_anxiety"."""
    parts = [p for p in file.relative_to(folder).with_suffix("").parts[::-1] if split_of_name(p)]
    splits = [split_of_name(part) for part in sorted(parts, key=lambda part: not part.isalpha())]
    if len({*splits}) > 1:
        logger.warning("%s: its path names several splits, and is read as %s", file, splits[0])
    return splits[0] if splits else None


def _is_corpus(file: Path) -> bool:
    if split_of_file(file):
        return True
    try:
        records = corpus_records(read_text(file), str(file), Layout())
        return any(form_of(unwrap(record, place)) for place, record in records)
    except InputError:
        return False


def _declares_files(card: Path) -> bool:
    if not card.is_file():
        return False
    try:
        text = read_text(card)
        metadata = next(yaml.safe_load_all(text)) if text.startswith("---") else None
    except (InputError, yaml.YAMLError):
        return False
    return isinstance(metadata, dict) and bool(metadata.get("configs"))


def _dataset_files(folder: Path) -> list[tuple[Path, str | None]]:
    """`datasets` says which they are. It does not read them, as it would make 7 of "007"."""
    from datasets import load_dataset_builder

    try:
        listed = load_dataset_builder(str(folder.resolve())).config.data_files
    except (OSError, ValueError, KeyError, TypeError, RuntimeError) as error:
        cause = " ".join(str(error).partition("Example of usage")[0].split())
        raise InputError(
            f"{folder}: no files that can be told to be the corpus ({cause:.300}); "
            "give the path of one, or of the folder that they are in"
        ) from error
    splits = known_splits(listed, folder)
    return [(Path(file), split) for name, split in splits.items() for file in listed[name]]
