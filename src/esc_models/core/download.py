"""Downloads from outside the Hub."""

from collections.abc import Callable
from http.client import HTTPException
from pathlib import Path
from typing import IO
from urllib.request import urlopen

from tqdm import tqdm

from esc_models.core.cache import read_cached
from esc_models.core.errors import InputError, cause_of
from esc_models.core.files import cache_folder

TIMEOUT_SECONDS = 30


def download(url: str, file: IO[bytes], title: str) -> None:
    """Write the whole answer to an empty `file`, under a progress bar that names `title`."""
    try:
        with urlopen(url, timeout=TIMEOUT_SECONDS) as response:
            size = response.length
            with tqdm(
                desc=f"Downloading {title}", total=size, unit="B", unit_scale=True, delay=1
            ) as progress:
                while chunk := response.read(2**20):
                    progress.update(file.write(chunk))
    except (OSError, HTTPException, ValueError) as error:
        raise InputError(f"{url}: the download failed: {cause_of(error)}") from error
    if size is not None and file.tell() < size:
        raise InputError(f"{url}: the download was cut off at {file.tell():,} of {size:,} bytes")


def fetch_once(url: str, corpus: str, read: Callable[[Path], object], flag: str) -> Path:
    """The file at `url` in the corpus's folder of the Hub's asset cache, downloaded if need be.

    Args:
        read: Raises `InputError` for what must not stay in the cache, such as a login page.
        flag: The option that takes a local copy, which a failure recommends.
    """

    def write(draft: Path) -> None:
        with draft.open("wb") as file:
            download(url, file, corpus)
        try:
            read(draft)
        except InputError as error:
            raise InputError(f"{url}: the answer is not {corpus}, or cut off") from error

    advice = f"try again, or pass {flag} PATH to read a copy"
    try:
        return read_cached(cache_folder("corpora", corpus) / url.rpartition("/")[2], write, Path)
    except InputError as error:
        raise InputError(f"{error}; {advice}") from error
    except OSError as error:
        raise InputError(f"{url}: cannot be cached ({error}); {advice}") from error
