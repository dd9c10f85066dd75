"""One file or dataset of any kind as dialogues by split."""

import logging
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from esc_models.core.errors import InputError
from esc_models.data.corpora.empathetic import is_empathetic, parse_empathetic
from esc_models.data.corpora.empathetic_archive import read_tables
from esc_models.data.corpora.esconv import ESCONV_DIALOGUES, is_esconv, standard_split
from esc_models.data.dialogue import Dialogue
from esc_models.data.formats.delimited import check_rows, resembles_table, split_rows
from esc_models.data.formats.folders import DELIMITED_SUFFIXES, EXCEL_SUFFIXES, known_splits
from esc_models.data.formats.forms import corpus_records
from esc_models.data.formats.layout import Layout, given_columns
from esc_models.data.formats.objects import parse_objects
from esc_models.data.formats.records import check_json_rows, read_text
from esc_models.data.formats.tables import parse_table
from esc_models.data.formats.workbook import read_sheets, refuse_other_spreadsheets
from esc_models.data.splits import Assigned, split_of_file, split_of_name

logger = logging.getLogger(__name__)

Parts = Iterator[tuple[str, list[Dialogue]]]
"""Splits with their dialogues. A split may come several times."""

_ARCHIVE_SUFFIXES = (".tar.gz", ".tgz", ".tar")
# Not the "[10:02]" of a transcript. An empty file gets JSON's message.
_JSON = re.compile(r'\s*(\{|\[\s*([\[\]{"]|\Z)|\Z)')


def read_file(file: Path, split: str | None, protocol: str, layout: Layout) -> Parts:
    """`split` is for the dialogues that state none."""
    suffix, source = file.suffix.lower(), str(file)
    refuse_other_spreadsheets(file)
    if file.name.lower().endswith(_ARCHIVE_SUFFIXES):
        tables = read_tables(file)
        names = [name for name in tables if split_of_file(Path(name))] or list(tables)
        if aside := [name for name in tables if name not in names]:
            logger.warning("%s: left aside: %s", file, ", ".join(aside))
        for name in sorted(names):
            assigned = _delimited(tables[name], layout, f"{file}, {name}", protocol)
            yield from _by_split(assigned, split_of_file(Path(name)), source)
    elif suffix in EXCEL_SUFFIXES:
        _refuse_paper(protocol, source)
        sheets = read_sheets(file, layout)
        for title, (header, rows) in sheets.items():
            assigned = parse_table(header, rows, layout, f"{file}, sheet {title!r}")
            own = split_of_name(title) if len(sheets) > 1 or layout.sheet else None
            yield from _by_split(assigned, own or split, source)
    elif suffix == ".parquet":
        from esc_models.data.formats.arrow import parquet_records

        assigned = parse_objects(parquet_records(file), layout, source, protocol)
        yield from _by_split(assigned, split, source)
    else:
        text = read_text(file)
        # Excel saves tab-separated text as .txt, which is also what ESConv calls its JSON.
        may_be_text = suffix == ".txt" and not _JSON.match(text)
        if suffix in DELIMITED_SUFFIXES or (may_be_text and resembles_table(text, layout)):
            assigned = _delimited(text, layout, source, protocol)
        elif may_be_text:
            raise InputError(
                f"{file}: plain text, which does not say who speaks; save it as JSON, or as a "
                "table with the columns dialogue_id, speaker and text"
            )
        else:
            assigned = _json(text, layout, source, protocol)
        yield from _by_split(assigned, split, source)


def read_dataset(dataset: Any, name: str, protocol: str, layout: Layout) -> Parts:
    """A `Dataset`, or a dict of them by split."""
    from esc_models.data.formats.arrow import dataset_records

    parts: list[tuple[str, Any, str | None]] = [(name, dataset, None)]
    if isinstance(dataset, Mapping):
        splits = known_splits(dataset, name).items()
        parts = [(f"{name}, split {key}", dataset[key], split) for key, split in splits]
    for source, part, split in parts:
        assigned = parse_objects(dataset_records(part, source), layout, source, protocol)
        yield from _by_split(assigned, split, source)


def _json(text: str, layout: Layout, source: str, protocol: str) -> Assigned:
    check_json_rows(text, source)
    return parse_objects(list(corpus_records(text, source, layout)), layout, source, protocol)


def _delimited(text: str, layout: Layout, source: str, protocol: str) -> Assigned:
    _refuse_paper(protocol, source)
    check_rows(text, layout, source)
    if not given_columns(layout) and is_empathetic(text):
        return [(None, dialogue) for dialogue in parse_empathetic(text, source)]
    return parse_table(*split_rows(text, layout, source), layout, source)


def _refuse_paper(protocol: str, source: str) -> None:
    if protocol == "paper":
        raise InputError(f"{source}: the paper protocol is for MultiESC's files; use merged")


def _by_split(assigned: Assigned, default: str | None, source: str) -> Parts:
    stated, dialogues = zip(*assigned, strict=True)
    if not any(stated) and is_esconv(dialogues):
        logger.info("%s: this is ESConv, so it gets the standard split", source)
        yield from standard_split(dialogues).items()
        return
    if not any(stated) and len(dialogues) == ESCONV_DIALOGUES:
        logger.warning("%s: not ESConv in its authors' order, so no standard split", source)
    splits: dict[str, list[Dialogue]] = {}
    for split, dialogue in assigned:
        splits.setdefault(split or default or "train", []).append(dialogue)
    yield from splits.items()
