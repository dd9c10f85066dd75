"""A kind of safetensors file of numpy arrays, which knows its format's version."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import safetensors.numpy
from safetensors import SafetensorError, safe_open

from esc_models.core.errors import InputError
from esc_models.core.files import staged


@dataclass(frozen=True)
class ArrayFile:
    """`key` holds the version. It is all the metadata, since several keys get a random order."""

    title: str
    key: str
    version: int

    def save(self, path: str | Path, arrays: dict[str, np.ndarray]) -> None:
        with staged(Path(path)) as draft:
            draft.write_bytes(safetensors.numpy.save(arrays, {self.key: str(self.version)}))

    def load(self, path: str | Path) -> dict[str, np.ndarray]:
        try:
            # safetensors reports a missing or unreadable file without its cause.
            Path(path).open("rb").close()
            with safe_open(path, "numpy") as file:
                self._check_version(path, (file.metadata() or {}).get(self.key, ""))
                names = file.keys()
                return {name: file.get_tensor(name) for name in names}
        except OSError as error:
            raise InputError(f"{path}: {error.strerror or error}") from error
        except SafetensorError as error:
            raise self.damaged(path) from error

    def damaged(self, path: str | Path) -> InputError:
        return InputError(f"{path}: the {self.title} is cut off or damaged; copy or build it again")

    def _check_version(self, path: str | Path, version: str) -> None:
        if not version.isdecimal():
            raise InputError(f"{path}: not a {self.title} (its metadata has no {self.key})")
        if int(version) > self.version:
            raise InputError(
                f"{path}: the {self.title} has format {version}, newer than this release's "
                f"{self.version}; upgrade esc-models"
            )
