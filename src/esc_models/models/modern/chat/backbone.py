"""Opening a chat model's weights, which are too large to hold twice."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import safe_open
from torch import Tensor
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoModelForCausalLM
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME

from esc_models.core.digests import weights_digest
from esc_models.core.format import Hub, Name, find_file, read_json, reading, require_file
from esc_models.core.weights import load_whole

# Hashing gigabytes would delay every start. Training changes all of a matrix, so a sample tells.
_SAMPLE_ABOVE, _SAMPLE_STEP = 2**20, 61
# Each map holds its file open, and macOS allows a process 256.
_MAP_ABOVE, _MOST_MAPS = 2**23, 128

_LENT: ContextVar[Any] = ContextVar("lent", default=None)


def new_backbone(config: Any) -> Any:
    """The one that is being lent, or else a random one."""
    return _LENT.get() or AutoModelForCausalLM.from_config(config)


@contextmanager
def lending(backbone: Any) -> Iterator[None]:
    """Have a model that is made meanwhile take this backbone, whatever its `__init__` is."""
    token = _LENT.set(backbone)
    try:
        yield
    finally:
        _LENT.reset(token)


def open_backbone(name: Name, config: Any, hub: Hub, dtype: Any) -> tuple[Any, str]:
    """It and the digest of its stored weights. A `dtype` of None or "auto" is float32."""
    dtype = (getattr(torch, dtype, None) if isinstance(dtype, str) else dtype) or torch.float32
    with reading(name):
        weights, samples, mapped = {}, [], 0
        for file in _weight_files(name, hub):
            for key, weight, start in _stored_weights(file):
                samples.append(_sample(weight))
                if weight.dtype == dtype and weight.numel() > _MAP_ABOVE and mapped < _MOST_MAPS:
                    weights[key], mapped = _mapped(weight, file, start), mapped + 1
                else:
                    weights[key] = weight.to(dtype) if weight.is_floating_point() else weight
        digest = weights_digest(samples)
        load = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)].from_pretrained
        return load_whole(load, None, config=config, state_dict=weights, dtype=dtype), digest


def _weight_files(name: Name, hub: Hub) -> list[Path]:
    files = {SAFE_WEIGHTS_NAME}
    if not find_file(name, SAFE_WEIGHTS_NAME, hub) and find_file(
        name, SAFE_WEIGHTS_INDEX_NAME, hub
    ):
        files = {*read_json(name, SAFE_WEIGHTS_INDEX_NAME, hub)["weight_map"].values()}
    return [require_file(name, file, hub) for file in sorted(files)]


def _stored_weights(file: Path) -> Iterator[tuple[str, Tensor, int]]:
    """Each in memory of its own, with the byte at which it starts. The format has no gaps."""
    with safe_open(file, "pt", backend="pread") as stored, file.open("rb") as raw:
        start = 8 + int.from_bytes(raw.read(8), "little")
        for key in stored.offset_keys():
            weight = stored.get_tensor(key)
            yield key, weight, start
            start += weight.nbytes


def _mapped(weight: Tensor, file: Path, start: int) -> Tensor:
    """The same, but in memory only from its first use until it is dropped.

    In one map of the whole file, all would stay until the last was dropped.
    """
    stored = np.memmap(file, np.uint8, "c", start, weight.nbytes)
    return torch.from_numpy(stored).view(weight.dtype).view(weight.shape)


def _sample(weight: Tensor) -> Tensor:
    return weight.flatten()[::_SAMPLE_STEP].clone() if weight.numel() > _SAMPLE_ABOVE else weight
