"""What a model takes from its base, and which of its weights are its own."""

import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Self

from safetensors.torch import load_file
from torch import Tensor
from transformers import PreTrainedModel

from esc_models.core.adapter import (
    PREFIX,
    adapted_weight,
)
from esc_models.core.digests import BACKBONE, Digests, changed_base, weights_digest
from esc_models.core.fine_tuning import is_checkpoint
from esc_models.core.format import (
    Hub,
    Name,
    read_json,
    reading,
)
from esc_models.core.spec import stored_class
from esc_models.core.weights import incomplete, marks, misplaced, outline, put_weights


class BasedModel(PreTrainedModel):
    """Its base is a plain backbone, or one of our checkpoints."""

    # The modules that have a backbone of their own, and the config's fields that name those.
    other_backbones: ClassVar[Mapping[str, str]] = {}
    # Modules that a backbone or an earlier checkpoint knows by other names, and their names now.
    renamed: ClassVar[Mapping[str, str]] = {}
    # Of its weights as they were opened. An adapter holds any that have changed since.
    origin_marks: Mapping[str, object] = {}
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

    def new_weights(self, weights: Mapping[str, Tensor]) -> set[str]:
        """The names of those that no plain backbone has in that shape."""
        usual = outline(self._root(), self.config)
        alike = {key for key in weights.keys() & usual if usual[key].shape == weights[key].shape}
        return {key for key in weights if key not in alike or self.is_own_weight(key)}

    def under_todays_names(self, stored: Mapping[str, Any]) -> dict[str, Any]:
        """Stored weights, also an adapter's. A name that the model has stays as it is."""
        held = set(map(adapted_weight, self.state_dict()))

        def name(key: str) -> str:
            for earlier, now in () if adapted_weight(key) in held else self.renamed.items():
                key = re.sub(rf"^({re.escape(PREFIX)})?{earlier}\b", rf"\1{now}", key)
            return key

        return {name(key): value for key, value in stored.items()}

    def _load_from_state_dict(self, state_dict: dict[str, Tensor], *args: Any) -> None:
        """The Trainer resumes through here, and would pass over weights under earlier names."""
        renamed = self.under_todays_names(state_dict)
        state_dict.clear()
        state_dict.update(renamed)
        super()._load_from_state_dict(state_dict, *args)

    @classmethod
    def _root(cls) -> Any:
        """The model that this class is, or extends."""
        return [c for c in cls.__mro__ if issubclass(c, BasedModel) and c.config_class][-1]

    @classmethod
    def _starting_from(cls, backbone: Name, config: Any) -> Self:
        """A model of `config` to train, from a plain backbone or from one of our checkpoints."""
        model, unset = cls._on_base(backbone, config, {}, {})
        with reading(backbone):
            if unset:
                raise incomplete(min(unset))
        model.origin_marks = marks(model.state_dict())
        return model

    @classmethod
    def _on_base(
        cls, base: Name, config: Any, hub: Hub, recorded: Digests, dtype: Any = None
    ) -> tuple[Self, set[str]]:
        """The model, and those of its weights that the base has in another shape.

        The base must have the digests that an adapter has `recorded`. `dtype` is what the model
        will be cast to, which a large backbone may take at once.
        """
        parent: Any = cls._root()
        if is_checkpoint(base, cls.config_class, hub):
            saved_by = stored_class(read_json(base, "config.json", hub)) or parent.__name__
            parent = next((c for c in cls.__mro__ if c.__name__ == saved_by), cls)
            earlier, model = cls._on_checkpoint(parent, base, config, hub, dtype)
            weights, model.origin_digests = model._carried_over(earlier), earlier.origin_digests
            model.generation_config = earlier.generation_config
        else:
            model, weights = cls._on_backbone(base, config, hub, dtype)
        model.name_or_path = model.config.name_or_path = str(base)
        model.check_origin(recorded)
        with reading(base):
            return model.eval(), model._take(weights, outline(parent, config))

    @classmethod
    def _on_checkpoint(
        cls, parent: Any, base: Name, config: Any, hub: Hub, dtype: Any
    ) -> tuple[Any, Self]:
        """The checkpoint as `parent` opens it, and a model that has yet to take its weights."""
        return parent.from_pretrained(base, **hub), cls(config)

    @classmethod
    def _on_backbone(
        cls, base: Name, config: Any, hub: Hub, dtype: Any
    ) -> tuple[Self, dict[str, Tensor]]:
        """A model with its `origin_digests`, and the weights that it has yet to take."""
        model = cls(config)
        weights, given = model.backbone_weights(base, hub), dict[str, list[Tensor]]()
        for key, weight in weights.items():
            backbone = cls.other_backbones.get(key.partition(".")[0], BACKBONE)
            given.setdefault(backbone, []).append(weight)
        model.origin_digests = {name: weights_digest(part) for name, part in given.items()}
        return model, weights

    def _take(self, weights: Mapping[str, Tensor], usual: Mapping[str, Tensor]) -> set[str]:
        """Load the weights of a base, whose own class has the `usual` ones under this config.

        Gives those that fit neither class. One that only a subclass has reshaped starts anew.
        """
        own, weights = self.state_dict(), {key: w for key, w in weights.items() if key in usual}
        misshapen = {key for key, weight in weights.items() if weight.shape != usual[key].shape}
        weights = self.under_todays_names(weights)
        unwanted = self._keys_to_ignore_on_load_unexpected or ()
        homeless = weights.keys() - own.keys()
        if lost := [key for key in homeless if not any(re.search(u, key) for u in unwanted)]:
            raise misplaced(lost, self)
        fitting = {key: w for key, w in weights.items() if key in own and w.shape == own[key].shape}
        put_weights(self, fitting, fitting)
        return misshapen & own.keys()
