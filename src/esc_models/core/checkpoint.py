"""A model whose loading gives all the stored weights and no others, or an error."""

import copy
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
from safetensors.torch import load_file
from torch import Tensor
from transformers import GenerationConfig, PreTrainedModel

from esc_models.core.adapter import (
    PREFIX,
    WEIGHTS_FILE,
    adapted_weight,
    merge_adapter,
    read_settings,
)
from esc_models.core.digests import BACKBONE, Digests, changed_base, weights_digest
from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import is_checkpoint
from esc_models.core.format import (
    Hub,
    InstalledCode,
    Name,
    elsewhere,
    find_file,
    hub_options,
    read_json,
    reading,
    require_file,
)
from esc_models.core.spec import PLUGINS, stored_class, stored_spec
from esc_models.core.weights import incomplete, load_whole, misplaced

# The arguments of `from_pretrained` that say how the weights are held.
_PLACING = ("dtype", "device_map", "quantization_config", "max_memory", "offload_folder")


class WholeModel(InstalledCode, PreTrainedModel):
    """Its `from_pretrained` opens whole checkpoints and adapters, and nothing less."""

    # The modules that have a backbone of their own, and the config's fields that name those.
    other_backbones: ClassVar[Mapping[str, str]] = {}
    # Modules that earlier checkpoints know by other names, and their names now.
    renamed: ClassVar[Mapping[str, str]] = {}
    _whole_folder: Path | None = None

    def backbone_weights(self, backbone: Name, hub: Hub) -> dict[str, Tensor]:
        """The weights that a plain backbone gives this model, under the model's names."""
        raise NotImplementedError

    def is_own_weight(self, key: str) -> bool:
        """Whether the model adds it to its backbone. A subclass's are found without this."""
        return False

    def _carried_over(self, earlier: Self) -> dict[str, Tensor]:
        """The weights of `earlier`, in this model's shapes."""
        return earlier.state_dict()

    @classmethod
    def from_pretrained(cls, pretrained_model_name_or_path: Name, *args: Any, **kwargs: Any) -> Any:
        name, kwargs = _as_asked(pretrained_model_name_or_path, kwargs)
        hub = hub_options(kwargs)
        with reading(name):
            stored = read_json(name, "config.json", hub)
        if (chosen := cls._class_for(stored)) is not cls:
            if not isinstance(kwargs.get("config"), chosen.config_class):
                kwargs["config"] = None
            return chosen.from_pretrained(name, *args, **kwargs)
        with reading(name):
            config = cls.config_class.from_dict(stored)
            # Without it the start token is not forced, and replies go wrong with no error.
            generation = GenerationConfig.from_dict(read_json(name, "generation_config.json", hub))
            if generation.decoder_start_token_id is None:
                raise InputError("generation_config.json is incomplete: it has no start token")
            if find_file(name, WEIGHTS_FILE, hub):
                model, report = cls._from_adapter(name, config, kwargs), {}
                model.generation_config = generation
                model = model._placed({key: kwargs[key] for key in _PLACING if key in kwargs})
            else:
                model, report = cls._from_whole(name, config, args, kwargs)
            # A subclass may differ in its code alone.
            if cls is cls._root() and stored_class(stored) not in (None, cls.__name__):
                raise InputError(
                    f"it was saved by {stored_class(stored)}; open it with that class, or register "
                    f"that and name its file in {PLUGINS}"
                )
        return (model, report) if kwargs.get("output_loading_info") else model

    def save_pretrained(self, *args: Any, **kwargs: Any) -> None:
        """Under today's names, whichever it was opened from."""
        # peft clears this once one weight is untied, but those that are still tied are saved once.
        if len([*self.parameters()]) < len([*self.named_parameters(remove_duplicate=False)]):
            self.config.tie_word_embeddings = True
        super().save_pretrained(*args, **{"save_original_format": False, **kwargs})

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

    def new_weights(self, keys: Any) -> set[str]:
        """Those of these names that no plain backbone has a weight for."""
        usual = _keys_of(self._root(), self.config)
        return {key for key in keys if key not in usual or self.is_own_weight(key)}

    @classmethod
    def todays_name(cls, key: str) -> str:
        """Of a stored weight, also in an adapter."""
        for earlier, now in cls.renamed.items():
            key = re.sub(rf"^({re.escape(PREFIX)})?{earlier}\b", rf"\1{now}", key)
        return key

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], *args: Any) -> None:
        """The Trainer resumes through here, and would pass over weights under earlier names."""
        for key in list(state_dict):
            state_dict[self.todays_name(key)] = state_dict.pop(key)
        super()._load_from_state_dict(state_dict, *args)

    @classmethod
    def _root(cls) -> Any:
        """The model that this class is, or extends."""
        return [c for c in cls.__mro__ if issubclass(c, WholeModel) and c.config_class][-1]

    @classmethod
    def _class_for(cls, stored: Mapping[str, Any]) -> Any:
        """This class, or its registered subclass that a `config.json` names."""
        spec = stored_spec(stored)
        return spec.model if spec and issubclass(spec.model, cls) else cls

    @classmethod
    def _from_whole(
        cls, name: Name, config: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Self, dict[str, Any]]:
        names = {rf"^{earlier}\.": f"{now}." for earlier, now in cls.renamed.items()}
        options = {"key_mapping": names, **kwargs, "output_loading_info": True}
        model, report = load_whole(super().from_pretrained, name, *args, **options)
        if extra := report["unexpected_keys"] - model._ablated(config):
            raise misplaced(extra, model)
        model._whole_folder = require_file(
            name, "config.json", hub_options(kwargs)
        ).parent.resolve()
        return model, report

    @classmethod
    def _from_adapter(cls, name: Name, stored: Any, kwargs: dict[str, Any]) -> Self:
        """The base takes the adapter's config: fine-tuning may have changed its strategies."""
        hub, config = hub_options(kwargs), kwargs.get("config") or copy.deepcopy(stored)
        if find_file(name, "model.safetensors", hub):
            raise InputError(
                "it holds both model.safetensors and an adapter; move one to another folder"
            )
        config.update(
            {key: kwargs[key] for key in kwargs.keys() & config.field_names() - {"dtype"}}
        )
        lora, recorded = read_settings(name, hub)
        for field in vars(lora).keys() & {"alpha_pattern", "rank_pattern"}:
            setattr(lora, field, {cls.todays_name(k): v for k, v in getattr(lora, field).items()})
        at_base = elsewhere(hub) | hub_options({"revision": lora.revision})
        base, unset = cls._on_base(lora.base_model_name_or_path, config, at_base, recorded)
        weights = load_file(require_file(name, WEIGHTS_FILE, hub))
        # Not of the merged weights, whose last bits differ from one machine to the next.
        digest = weights_digest(weights.values(), (recorded or base.origin_digests).values())
        ablated = base._ablated(stored)
        weights = {cls.todays_name(key): weight for key, weight in weights.items()}
        kept = {key: w for key, w in weights.items() if adapted_weight(key) not in ablated}
        model = merge_adapter(base, lora, kept, unset | base.new_weights(base.state_dict()))
        model.origin_digests = {BACKBONE: digest}
        model.name_or_path = model.config.name_or_path = str(name)
        return model

    @classmethod
    def _starting_from(cls, backbone: Name, config: Any) -> Self:
        """A model of `config` to train, from a plain backbone or from one of our checkpoints."""
        model, unset = cls._on_base(backbone, config, {}, {})
        with reading(backbone):
            if unset:
                raise incomplete(min(unset))
        return model

    @classmethod
    def _on_base(
        cls, base: Name, config: Any, hub: Hub, recorded: Digests
    ) -> tuple[Self, set[str]]:
        """The model, and those of its weights that the base has in another shape.

        The base must have the digests that an adapter has `recorded`.
        """
        if is_checkpoint(base, cls.config_class, hub):
            saved_by = stored_class(read_json(base, "config.json", hub)) or cls._root().__name__
            parent: Any = next((c for c in cls.__mro__ if c.__name__ == saved_by), cls)
            earlier, model = parent.from_pretrained(base, **hub), cls(config)
            weights, model.origin_digests = model._carried_over(earlier), earlier.origin_digests
            model.generation_config = earlier.generation_config
        else:
            model = cls(config)
            weights, given = model.backbone_weights(base, hub), dict[str, list[Tensor]]()
            for key, weight in weights.items():
                backbone = cls.other_backbones.get(key.partition(".")[0], BACKBONE)
                given.setdefault(backbone, []).append(weight)
            model.origin_digests = {name: weights_digest(part) for name, part in given.items()}
        model.name_or_path = model.config.name_or_path = str(base)
        model.check_origin(recorded)
        unset = {
            k for k, own in model.state_dict().items() if weights.get(k, own).shape != own.shape
        }
        model.load_state_dict({k: w for k, w in weights.items() if k not in unset}, strict=False)
        return model.eval(), unset

    def _ablated(self, stored: Any) -> set[str]:
        """The weights that it lacks because a `use_` switch was turned off on opening it."""
        off = {
            n: False
            for n, on in vars(stored).items()
            if n.startswith("use_") and on and not getattr(self.config, n)
        }
        return _keys_of(type(self), stored) - _keys_of(type(self), stored, **off) if off else set()

    def _placed(self, options: Mapping[str, Any]) -> Self:
        """A copy in another precision or place, made by transformers' own rules."""
        if all(
            value is None or (key, value) == ("dtype", "auto") for key, value in options.items()
        ):
            return self
        model = super(WholeModel, type(self)).from_pretrained(
            None, config=self.config, state_dict=self.state_dict(), **options
        )
        model.generation_config, model.name_or_path = self.generation_config, self.name_or_path
        model.origin_digests = self.origin_digests
        return model


def _keys_of(model_class: Any, config: Any, **changes: Any) -> set[str]:
    config = copy.deepcopy(config)
    config.update(changes)
    with torch.device("meta"):
        return set(model_class(config).state_dict())


def _as_asked(name: Name, kwargs: dict[str, Any]) -> tuple[Name, dict[str, Any]]:
    """For a Hub adapter of format 1, `AutoModel` passes on its base's name, config and revision."""
    about = kwargs.get("adapter_kwargs") or {}
    asked = about.get("_adapter_model_path", name)
    own = kwargs | {"config": None, "adapter_kwargs": None, "revision": about.get("revision")}
    if asked != name and find_file(asked, "config.json", hub_options(own)):
        return asked, own
    return name, kwargs
