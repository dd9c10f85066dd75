"""An adapter's files: peft's weights and any whole ones, its settings and its base's digests."""

import copy
import json
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any

from peft import PeftConfig, PeftModel, get_peft_model_state_dict, set_peft_model_state_dict
from peft.tuners.tuners_utils import BaseTunerLayer
from peft.utils import CONFIG_NAME as PEFT_SETTINGS_FILE
from torch import Tensor, nn

from esc_models.core.digests import Digests
from esc_models.core.format import Name, find_file, read_json
from esc_models.core.outputs import json_object
from esc_models.core.weights import incomplete, misplaced, put_weights

WEIGHTS_FILE = "adapter_model.safetensors"
# A Hub repository with a file of peft's name sends `AutoModel` and `pipeline` to the base's
# config, and so to plain BART. Format 1 has that name.
SETTINGS_FILE = "lora_config.json"
PREFIX = "base_model.model."

_BASE, _DIGESTS = "base_model_name_or_path", "base_digests"
# In a base that was trained again: where the weights are that adapters of format 1 rest on.
_REPLACES_FILE = "replaces.json"


def read_settings(name: Name, hub: Mapping[str, Any]) -> tuple[PeftConfig, Digests]:
    """An adapter of format 1 has no digests."""
    is_old = not find_file(name, SETTINGS_FILE, hub) and find_file(name, PEFT_SETTINGS_FILE, hub)
    settings = read_json(name, PEFT_SETTINGS_FILE if is_old else SETTINGS_FILE, hub)
    settings[_BASE] = _base_of(settings)
    digests = {**settings.pop(_DIGESTS, {})}
    return PeftConfig.from_peft_type(**settings), digests


def replace_peft_settings(folder: Name, base: str, digests: Digests) -> None:
    """Turn the settings that peft has saved in `folder` into ours."""
    settings = read_json(folder, PEFT_SETTINGS_FILE, {})
    settings |= {_BASE: base, _DIGESTS: dict(digests)}
    text = json.dumps(settings, indent=2, sort_keys=True)
    Path(folder, SETTINGS_FILE).write_text(text + "\n", "utf-8")
    Path(folder, PEFT_SETTINGS_FILE).unlink()


def with_bases(name: str) -> list[str]:
    """A name, and if it is a local adapter's the models that it rests on."""
    names: list[str] = []
    while name and name not in names:
        names.append(name)
        settings = json_object(Path(name, SETTINGS_FILE)) or json_object(
            Path(name, PEFT_SETTINGS_FILE)
        )
        name = _base_of(settings)
    return names


def _base_of(settings: Mapping[str, Any]) -> Any:
    base = settings.get(_BASE)
    if not base or _DIGESTS in settings:
        return base
    earlier = json_object(Path(base, _REPLACES_FILE)).get("folder")
    return str(Path(base, earlier).resolve()) if earlier else base


def plain_name(key: str) -> str:
    """What a weight is called where peft has not wrapped the model."""
    return re.sub(r"(\.token_adapter)?\.base_layer", "", key.removeprefix(PREFIX))


def merge_adapter(
    model: Any,
    config: PeftConfig,
    stored: Mapping[str, Tensor],
    needed: Collection[str] = (),
    after_each: Callable[[Any, str], None] | None = None,
) -> Any:
    """The model with all of an adapter's weights, among which the `needed` whole ones must be.

    `after_each` gets the model and the name of each layer, once that layer is merged.
    """
    own = model.state_dict(keep_vars=True)
    learning = {key for key, weight in own.items() if weight.requires_grad}
    whole = {plain_name(key): w for key, w in stored.items() if plain_name(key) in own}
    # The first of tied weights stands for all, unless peft has trained a copy of it.
    firsts = () if config.modules_to_save else {id(own[key]): key for key in reversed(own)}.values()
    put_weights(model, whole, {*needed, *whole.keys() & firsts})
    config = copy.copy(config)
    config.modules_to_save, config.inference_mode = None, True
    tuned = {key: weight for key, weight in stored.items() if plain_name(key) not in whole}
    # A layer that was saved whole may be a target too, and no initialisation may change it again.
    if all(adapted_weight(key) in whole for key in tuned) or not getattr(
        config, "init_lora_weights", 0
    ):
        config.init_lora_weights = True
    wrapped = PeftModel(model, config)
    expected = get_peft_model_state_dict(wrapped, save_embedding_layers=False)
    if extra := [plain_name(key) for key in tuned if key not in expected]:
        raise misplaced(extra, model)
    for key, weight in expected.items():
        is_optional = adapted_weight(key) in whole
        if tuned[key].shape != weight.shape if key in tuned else not is_optional:
            raise incomplete(key)
    set_peft_model_state_dict(wrapped, expected | tuned)
    _ready_to_merge(model)
    del own  # or a layer that `after_each` replaces would stay in memory
    model = _merge_in_turn(wrapped, after_each) if after_each else wrapped.merge_and_unload()
    for key, weight in model.named_parameters():
        weight.requires_grad_(key in learning)
    return model.eval()


def _merge_in_turn(wrapped: PeftModel, after_each: Callable[[Any, str], None]) -> Any:
    tuner = wrapped.base_model
    layers = {n: m for n, m in tuner.model.named_modules() if isinstance(m, BaseTunerLayer)}
    model = tuner.unload()
    for name in list(layers):
        layers.pop(name).merge()
        after_each(model, name)
    return model


def _ready_to_merge(model: nn.Module) -> None:
    """So that the merged model computes what the wrapped one did."""
    ties = Counter(id(weight) for _, weight in model.named_parameters(remove_duplicate=False))
    for module in list(model.modules()):
        if isinstance(module, nn.MultiheadAttention):  # it never calls that layer, wrapped or not
            module.out_proj = getattr(module.out_proj, "base_layer", module.out_proj)
        elif isinstance(module, BaseTunerLayer):
            layer = module.get_base_layer()
            if ties[id(getattr(layer, "weight", None))] > 1:
                layer.weight = nn.Parameter(layer.weight.detach().clone())


def adapted_weight(key: str) -> str:
    """The plain name of the weight that a LoRA matrix changes, or of any other weight itself."""
    return re.sub(r"\.lora_.*", ".weight", plain_name(key))
