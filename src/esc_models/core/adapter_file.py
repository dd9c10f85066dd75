"""A small network as one safetensors file: an adapter's weights, with its settings as metadata."""

import hashlib
import json
from pathlib import Path
from typing import ClassVar, Self

import safetensors.torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from esc_models.core.errors import InputError


class AdapterFile:
    """For a dataclass, whose fields beside `weights` are stored as JSON under `metadata_key`."""

    metadata_key: ClassVar[str]
    weights: dict[str, Tensor]

    @classmethod
    def load(cls, path: Path) -> Self:
        try:
            with safe_open(path, "pt") as file:
                settings = json.loads(file.metadata()[cls.metadata_key])
            return cls(**settings | {"weights": safetensors.torch.load(path.read_bytes())})
        except (SafetensorError, KeyError, TypeError) as error:
            raise InputError(f"{path.name} is cut off or damaged ({error})") from error

    def save(self, path: Path) -> None:
        path.write_bytes(self._bytes())

    @property
    def digest(self) -> str:
        return hashlib.sha256(self._bytes()).hexdigest()

    def _bytes(self) -> bytes:
        # A setting that an older file lacks must not change that file's digest.
        settings = {n: v for n, v in vars(self).items() if n != "weights" and v is not None}
        return safetensors.torch.save(self.weights, {self.metadata_key: json.dumps(settings)})
