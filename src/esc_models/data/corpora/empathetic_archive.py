"""The official archive of EmpatheticDialogues: fetching it once, and reading it in memory."""

import tarfile
import zlib
from pathlib import Path, PurePosixPath

from esc_models.core.download import fetch_once
from esc_models.core.errors import InputError
from esc_models.data.formats.records import MAX_FILE_BYTES, decode

ARCHIVE_URL = "https://dl.fbaipublicfiles.com/parlai/empatheticdialogues/empatheticdialogues.tar.gz"


def read_tables(archive: Path) -> dict[str, str]:
    """The text of each CSV file in a tar archive, by its name there."""
    tables, size = {}, 0
    try:
        with tarfile.open(archive) as members:
            for member in members:
                if (size := size + member.size) > MAX_FILE_BYTES:
                    raise InputError(f"{archive}: unpacks to more than {MAX_FILE_BYTES:,} bytes")
                name = PurePosixPath(member.name)
                is_table = name.suffix.lower() == ".csv" and not name.name.startswith(".")
                if is_table and member.isfile() and (file := members.extractfile(member)):
                    tables[member.name] = decode(file.read(), f"{archive}, {member.name}")
    except (tarfile.TarError, EOFError, zlib.error, OSError) as error:
        cause = getattr(error, "strerror", None) or "not a tar archive, or damaged or cut off"
        raise InputError(f"{archive}: {cause}") from error
    if not tables:
        raise InputError(f"{archive}: no .csv file in this archive")
    return tables


def fetch_empathetic_dialogues() -> Path:
    """The official archive in the Hub's cache of assets, downloaded if need be."""
    return fetch_once(ARCHIVE_URL, "EmpatheticDialogues", read_tables, "--data")
