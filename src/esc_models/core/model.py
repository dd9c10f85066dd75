"""The base of our models, whose loading gives all the stored weights or an error."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from safetensors.torch import load_file
from torch import Tensor
from transformers import GenerationConfig, PreTrainedModel

from esc_models.core.adapter import WEIGHTS_FILE, read_settings
from esc_models.core.digests import BACKBONE, Digests, changed_base, weights_digest
from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import is_checkpoint
from esc_models.core.format import (
    InstalledCode,
    Name,
    find_file,
    hub_options,
    read_json,
    reading,
    require_file,
)
from esc_models.core.lora import merge_adapter


@contextmanager
def no_load_report() -> Iterator[None]:
    """Withhold transformers' table of missing and unexpected weights, for one who checks them."""

    def is_other(record: logging.LogRecord) -> bool:
        return "LOAD REPORT" not in record.getMessage()

    logger = logging.getLogger(PreTrainedModel.__module__)
    logger.addFilter(is_other)
    try:
        yield
    finally:
        logger.removeFilter(is_other)


def load_whole(from_pretrained: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """Call a `from_pretrained`, refusing the weights that it would fill in at random."""
    wants_report = kwargs.pop("output_loading_info", False)
    kwargs.update(output_loading_info=True, ignore_mismatched_sizes=True)
    with no_load_report():
        model, report = from_pretrained(*args, **kwargs)
    absent = sorted([*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])])
    if absent:
        raise InputError(
            f"the weights are incomplete: {len(absent)} missing or of another shape than the "
            f"config's, such as {absent[0]}"
        )
    # A part that the model lacks altogether is fine: it was ablated on loading.
    parts = dict(model.named_children())
    extra = sorted(key for key in report["unexpected_keys"] if key.partition(".")[0] in parts)
    if extra and isinstance(model, WholeModel):
        raise InputError(f"the config has no place for some of the weights, such as {extra[0]}")
    return (model, report) if wants_report else model


def _as_asked(name: Name, kwargs: dict[str, Any]) -> tuple[Name, dict[str, Any]]:
    """For a Hub adapter of format 1, `AutoModel` passes on its base's name, config and revision."""
    about = kwargs.get("adapter_kwargs") or {}
    asked = about.get("_adapter_model_path", name)
    own = kwargs | {"config": None, "adapter_kwargs": None, "revision": about.get("revision")}
    if asked != name and find_file(asked, "config.json", hub_options(own)):
        return asked, own
    return name, kwargs


class WholeModel(InstalledCode, PreTrainedModel):
    """A model whose `from_pretrained` opens whole checkpoints and adapters, and nothing less."""

    # The modules that have a backbone of their own, and the config's fields that name those.
    other_backbones: ClassVar[Mapping[str, str]] = {}
    _whole_folder: Path | None = None

    @cached_property
    def origin_digests(self) -> Digests:
        """Of the stored weights that it was made from. A whole checkpoint's are read on demand."""
        if self._whole_folder is None:
            return {}
        whole = list(self._whole_folder.glob("model.safetensors"))
        files = whole or self._whole_folder.glob("model-*-of-*.safetensors")
        return {BACKBONE: weights_digest(w for file in files for w in load_file(file).values())}

    def check_origin(self, recorded: Digests) -> None:
        """Refuse to be the base of an adapter that has `recorded` other digests."""
        for backbone, digest in self.origin_digests.items():
            if recorded and digest != recorded.get(backbone):
                name = self.name_or_path if backbone == BACKBONE else getattr(self.config, backbone)
                raise changed_base("the adapter", name)

    def lora_options(self, alpha: float) -> dict[str, Any]:
        """For `LoraConfig`: the layers to adapt, and the modules that the backbone lacks."""
        raise NotImplementedError

    def _backbone_weights(self, backbone: Name) -> dict[str, Tensor]:
        """The weights that a plain backbone gives this model, under the model's names."""
        raise NotImplementedError

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Name, *args: Any, **kwargs: Any) -> Any:
        name, kwargs = _as_asked(pretrained_model_name_or_path, kwargs)
        hub = hub_options(kwargs)
        with reading(name):
            config = cls.config_class.from_dict(read_json(name, "config.json", hub))
            # Without it the start token is not forced, and replies go wrong with no error.
            generation = GenerationConfig.from_dict(read_json(name, "generation_config.json", hub))
            if generation.decoder_start_token_id is None:
                raise InputError("generation_config.json is incomplete: it has no start token")
            if not find_file(name, WEIGHTS_FILE, hub):
                loaded = load_whole(super().from_pretrained, name, *args, **kwargs)
                model = loaded[0] if isinstance(loaded, tuple) else loaded
                model._whole_folder = require_file(name, "config.json", hub).parent.resolve()
                return loaded
            if find_file(name, "model.safetensors", hub):
                raise InputError(
                    "it holds both model.safetensors and an adapter; move one to another folder"
                )
            settings = {field.name for field in fields(config)} - {"dtype"}
            changes = {key: kwargs[key] for key in settings & kwargs.keys()}
            model = cls._from_adapter(name, kwargs.get("config") or config, changes, hub)
        model.generation_config = generation
        if kwargs.get("dtype") not in (None, "auto") or kwargs.get("device_map") is not None:
            return model._placed(kwargs.get("dtype"), kwargs.get("device_map"))
        return model

    def _carried_over(self, earlier: Self) -> dict[str, Tensor]:
        """The weights of `earlier`, in this model's shapes."""
        return earlier.state_dict()

    @classmethod
    def _starting_from(cls, backbone: Name, config: Any, recorded: Digests | None = None) -> Self:
        """A model of `config`, from a plain backbone or from an earlier model of its own kind.

        As an adapter's base, it must have the digests that the adapter has `recorded`.
        """
        is_ours = is_checkpoint(backbone, cls.config_class)
        if is_ours:
            earlier, model = cls.from_pretrained(backbone), cls(config)
            weights, model.origin_digests = model._carried_over(earlier), earlier.origin_digests
            model.generation_config = earlier.generation_config
        else:
            model = cls(config)
            weights = model._backbone_weights(backbone)
            model.origin_digests = cls._backbone_digests(weights)
        model.name_or_path = model.config.name_or_path = str(backbone)
        model.check_origin(recorded or {})
        for key, weight in model.state_dict().items():
            is_lost = is_ours and key not in weights
            if is_lost or weights.get(key, weight).shape != weight.shape:
                raise InputError(
                    f"{backbone}: the weights are incomplete: {key} is missing or of another shape"
                )
        model.load_state_dict(weights, strict=False)
        return model.eval()

    @classmethod
    def _backbone_digests(cls, weights: Mapping[str, Tensor]) -> Digests:
        given: dict[str, list[Tensor]] = {}
        for key, weight in weights.items():
            backbone = cls.other_backbones.get(key.partition(".")[0], BACKBONE)
            given.setdefault(backbone, []).append(weight)
        return {backbone: weights_digest(part) for backbone, part in given.items()}

    @classmethod
    def _from_adapter(
        cls, name: Name, config: Any, changes: dict[str, Any], hub: dict[str, Any]
    ) -> Self:
        """The base takes the adapter's config: fine-tuning may have changed its strategies."""
        config.update(changes)
        lora, recorded = read_settings(name, hub)
        weights = load_file(require_file(name, WEIGHTS_FILE, hub))
        base = cls._starting_from(lora.base_model_name_or_path, config, recorded)
        # Not of the merged weights, whose last bits differ from one machine to the next.
        digest = weights_digest(weights.values(), (recorded or base.origin_digests).values())
        model = merge_adapter(base, lora, weights)
        model.origin_digests = {BACKBONE: digest}
        model.name_or_path = model.config.name_or_path = str(name)
        return model

    def _placed(self, dtype: Any, device_map: Any) -> Self:
        """A copy in another precision or place, made by transformers' own rules."""
        model = super(WholeModel, type(self)).from_pretrained(
            None,
            config=self.config,
            state_dict=self.state_dict(),
            dtype=dtype,
            device_map=device_map,
        )
        model.generation_config, model.name_or_path = self.generation_config, self.name_or_path
        model.origin_digests = self.origin_digests
        return model

    def _reorder_cache(self, cache: Any, beams: Tensor) -> Any:
        # A beam goes on from another of the same reply, which has the same cross-attention keys.
        cache.self_attention_cache.reorder_cache(beams)
        return cache
