"""Downloads from outside the Hub."""

from collections.abc import Callable
from pathlib import Path
from typing import IO

from esc_models.core.cache import read_cached
from esc_models.core.errors import InputError, cause_of
from esc_models.core.files import cache_folder

TIMEOUT_SECONDS = 30


def download(url: str, file: IO[bytes], title: str) -> None:
    """Write the whole answer to `file`, under a progress bar that names `title`."""
    import aiohttp  # slow to import, and most commands download nothing
    import fsspec

    client = {
        "timeout": aiohttp.ClientTimeout(sock_connect=TIMEOUT_SECONDS, sock_read=TIMEOUT_SECONDS),
        "trust_env": True,  # for proxies
        "raise_for_status": True,
        "requote_redirect_url": False,  # with `encoded`, a signed address stays as it is
    }
    web = fsspec.filesystem("http", client_kwargs=client, encoded=True, skip_instance_cache=True)
    bar = {"desc": f"Downloading {title}", "unit": "B", "unit_scale": True, "delay": 1}
    try:
        with fsspec.callbacks.TqdmCallback(bar) as progress:
            web.get_file(url, file, callback=progress)
    except aiohttp.InvalidURL as error:
        raise InputError(f"{url}: not a valid address") from error
    except aiohttp.ClientPayloadError as error:
        raise InputError(f"{url}: the download was cut off") from error
    except (aiohttp.ClientError, OSError, ValueError) as error:
        cause = "timed out" if isinstance(error, TimeoutError) else cause_of(error)
        raise InputError(f"{url}: the download failed: {cause}") from error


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
