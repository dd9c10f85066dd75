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

_OPENED: ContextVar[Any] = ContextVar("opened", default=None)


def new_backbone(config: Any) -> Any:
    """The one that `opened` holds, or else a random one."""
    return _OPENED.get() or AutoModelForCausalLM.from_config(config)


@contextmanager
def opened(name: Name, config: Any, hub: Hub, dtype: Any) -> Iterator[str]:
    """Have `new_backbone` give this model, and give the digest of its stored weights."""
    with reading(name):
        weights = _stored_weights(name, hub)
        digest = weights_digest(map(_sample, weights.values()))
        dtype = getattr(torch, dtype, None) if isinstance(dtype, str) else dtype
        for key, weight in weights.items():
            weights[key] = (
                weight.to(dtype or torch.float32) if weight.is_floating_point() else weight
            )
        open_class = MODEL_FOR_CAUSAL_LM_MAPPING[type(config)].from_pretrained
        backbone = load_whole(
            open_class, None, config=config, state_dict=weights, dtype=dtype or torch.float32
        )
    token = _OPENED.set(backbone)
    try:
        yield digest
    finally:
        _OPENED.reset(token)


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
