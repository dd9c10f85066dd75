"""Opening a chat model's weights, which are too large to hold twice."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import MODEL_FOR_CAUSAL_LM_MAPPING, AutoModelForCausalLM
from transformers.utils import SAFE_WEIGHTS_INDEX_NAME, SAFE_WEIGHTS_NAME

from esc_models.core.digests import weights_digest
from esc_models.core.format import Hub, Name, find_file, read_json, reading, require_file
from esc_models.core.weights import load_whole

# Hashing gigabytes would delay every start. Training changes all of a matrix, so a sample tells.
_SAMPLE_ABOVE, _SAMPLE_STEP = 2**20, 61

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
        weights = _stored_weights(name, hub)
        digest = weights_digest(map(_sample, weights.values()))
        for key, weight in weights.items():
            weights[key] = weight.to(dtype) if weight.is_floating_point() else weight
        load = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)].from_pretrained
        return load_whole(load, None, config=config, state_dict=weights, dtype=dtype), digest


def _stored_weights(name: Name, hub: Hub) -> dict[str, Tensor]:
    """Each in memory of its own: a mapped file would stay resident until the last was dropped."""
    files = {SAFE_WEIGHTS_NAME}
    if not find_file(name, SAFE_WEIGHTS_NAME, hub) and find_file(
        name, SAFE_WEIGHTS_INDEX_NAME, hub
    ):
        files = {*read_json(name, SAFE_WEIGHTS_INDEX_NAME, hub)["weight_map"].values()}
    parts: Iterator[Mapping[str, Tensor]] = (
        load_file(require_file(name, file, hub), backend="pread") for file in sorted(files)
    )
    return {key: weight for part in parts for key, weight in part.items()}


def _sample(weight: Tensor) -> Tensor:
    return weight.flatten()[::_SAMPLE_STEP] if weight.numel() > _SAMPLE_ABOVE else weight
