"""A dataset on the Hub, fetched as files, and what tells its name from a mistyped path."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import RepositoryNotFoundError

from esc_models.core.errors import InputError, cause_of
from esc_models.core.files import make_private
from esc_models.data.formats.folders import CARD, SUFFIXES
from esc_models.data.formats.records import check_size

logger = logging.getLogger(__name__)

ESCONV_REPOSITORY = "thu-coai/esconv"

_PREFIX = "hf://datasets/"
_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*", re.ASCII)
_FILE = re.compile(r"\.[a-z]{2,7}\Z", re.IGNORECASE)
_TIMEOUT_SECONDS = 5


def hub_name(source: object) -> str | None:
    """The dataset that `source` names, unless it is a path or looks like a slip in one."""
    if not isinstance(source, str):
        return None
    if source.startswith(_PREFIX):
        return source.removeprefix(_PREFIX).strip("/")
    is_name = _NAME.fullmatch(source) and not _FILE.search(source)
    return source if is_name and not Path(source).parent.exists() else None


def fetch_dataset(name: str) -> Path:
    """Its folder in the Hub's cache, brought up to date if the Hub answers."""
    patterns = [CARD, *(f"*{suffix}" for suffix in SUFFIXES)]

    def snapshot(offline: bool) -> Path:
        options = {"repo_type": "dataset", "allow_patterns": patterns, "local_files_only": offline}
        return Path(hub.snapshot_download(name, **options))  # type: ignore[call-overload]

    # The Hub's client lets its HTTP library's own errors through.
    try:
        # Unlike a download, this is tried once and briefly.
        info = hub.HfApi().dataset_info(name, files_metadata=True, timeout=_TIMEOUT_SECONDS)
    except Exception as error:
        try:
            folder = snapshot(offline=True)
        except (OSError, ValueError):
            raise InputError(f"{name}: no such file or folder, and {_why(error)}") from error
        logger.warning("%s: reading the copy in the cache, since %s", name, _why(error))
        return folder
    files = [file for file in info.siblings or () if file.rfilename.endswith(SUFFIXES)]
    if not files:
        raise InputError(f"{name}: the Hub dataset has no {', '.join(SUFFIXES)} file")
    check_size(sum(file.size or 0 for file in files), name)
    try:
        with _kept_private(name) if info.private or info.gated else nullcontext():
            return snapshot(offline=False)
    except Exception as error:
        raise InputError(
            f"{name}: the download failed ({cause_of(error)}); "
            "try again, or give the path of a copy"
        ) from error


def fetch_esconv() -> Path:
    """The folder in the Hub's cache that holds the official corpus, downloaded if need be."""
    revision = None
    for name in ("train.txt", "valid.txt", "test.txt"):
        try:
            file = hub.hf_hub_download(
                ESCONV_REPOSITORY, name, repo_type="dataset", revision=revision
            )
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


@contextmanager
def _kept_private(name: str) -> Iterator[None]:
    """The Hub's client leaves what it downloads for all to read."""
    folder = Path(hub.constants.HF_HUB_CACHE, f"datasets--{name.replace('/', '--')}")
    folder.mkdir(parents=True, exist_ok=True)
    make_private(folder)
    try:
        yield
    finally:  # a large file is a link to a store that all repositories share
        for file in filter(Path.is_file, folder.glob("snapshots/**/*")):
            make_private(file)


def _why(error: Exception) -> str:
    if isinstance(error, RepositoryNotFoundError):
        return "the Hub has no dataset of that name (for a private one, run `hf auth login`)"
    return f"the Hub could not be asked for a dataset of that name ({cause_of(error)})"
