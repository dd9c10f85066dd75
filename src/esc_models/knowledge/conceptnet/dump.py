"""Getting a concept index from a dump, a URL or a saved file, building it only once."""

import hashlib
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from esc_models.core.cache import read_cached
from esc_models.core.download import download
from esc_models.core.errors import InputError
from esc_models.core.files import cache_folder, file_digest
from esc_models.data.corpora.sample import SAMPLE, SAMPLE_GRAPH
from esc_models.knowledge.conceptnet.building import build_index
from esc_models.knowledge.conceptnet.index import FORMAT_VERSION, ConceptIndex
from esc_models.knowledge.conceptnet.rows import read_edges

CONCEPTNET_URL = (
    "https://s3.amazonaws.com/conceptnet/downloads/2019/edges/conceptnet-assertions-5.7.0.csv.gz"
)

# Raise this when the same dump would give another index in the same format.
_BUILD_REVISION = 3


def load_conceptnet(source: str | Path) -> ConceptIndex:
    """The index of a dump (.csv or .csv.gz), of an http(s) URL of one, or in a saved file."""
    source = str(SAMPLE_GRAPH if source == SAMPLE else source)
    try:
        if source.lower().startswith(("http://", "https://")):
            return _from_url(source)
        return _from_file(Path(source).expanduser())
    except OSError as error:
        elsewhere = f" ({error.filename})" if error.filename not in (None, source) else ""
        raise InputError(f"{source}: {error.strerror or error}{elsewhere}") from error


def _from_file(path: Path) -> ConceptIndex:
    with path.open("rb") as file:
        # A safetensors file opens with its header's length in eight bytes, then the header.
        if path.suffix == ".safetensors" or file.read(9)[4:] == b"\0\0\0\0{":
            return ConceptIndex.load(path)
        return _cached(file_digest(path), lambda draft: _build(file, str(path)).save(draft))


def _from_url(url: str) -> ConceptIndex:
    def write(draft: Path) -> None:
        # The file has no name, so not even a killed process leaves it behind.
        with TemporaryFile(dir=draft.parent) as file:
            download(url, file, "ConceptNet")
            _build(file, url).save(draft)

    return _cached(hashlib.sha256(url.encode()).hexdigest(), write)


def _cached(key: str, write: Callable[[Path], None]) -> ConceptIndex:
    """Its name has no release in it, so that an upgrade costs no download."""
    name = f"{key}-v{FORMAT_VERSION}.{_BUILD_REVISION}.safetensors"
    return read_cached(cache_folder("conceptnet") / name, write, ConceptIndex.load)


def _build(file: IO[bytes], source: str) -> ConceptIndex:
    index = build_index(read_edges(file, source))
    if not len(index):
        raise InputError(f"{source}: found no usable edge between two English concepts")
    return index
