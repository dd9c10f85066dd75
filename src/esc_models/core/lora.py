"""LoRA through peft, with adapters that hold everything the backbone does not."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from peft import (
    LoraConfig,
    PeftConfig,
    PeftModel,
    PeftModelForSeq2SeqLM,
    get_peft_model_state_dict,
    set_peft_model_state_dict,
)
from peft.helpers import disable_input_dtype_casting
from peft.tuners.lora import Linear as LoraLinear
from peft.utils.constants import DUMMY_TARGET_MODULES
from torch import Tensor, nn
from transformers import PreTrainedModel

from esc_models.core.adapter import SETTINGS_FILE, read_settings, replace_peft_settings
from esc_models.core.digests import Digests
from esc_models.core.errors import InputError
from esc_models.core.format import Name, lasting_name, reading

BART_LINEAR = r"\.(\w+\.(q|k|v|out)_proj|fc1|fc2)"
"""The pattern of the linear layers' names within a layer of BART."""


class _LoraModel(PeftModelForSeq2SeqLM):
    base_digests: Digests

    def save_pretrained(self, save_directory: str, **kwargs: Any) -> None:
        """Save the configs too: the backbone's would not say which model the adapter is for."""
        if Path(save_directory, "model.safetensors").exists():
            raise InputError(f"{save_directory}: holds a whole model; save the adapter elsewhere")
        # Embeddings are never trained here, and peft would ask the Hub whether they changed.
        super().save_pretrained(save_directory, **{"save_embedding_layers": False, **kwargs})
        if kwargs.get("is_main_process", True):
            replace_peft_settings(save_directory, self.base_digests)
            self.get_base_model().config.save_pretrained(save_directory)
            self.get_base_model().generation_config.save_pretrained(save_directory)

    def load_adapter(self, model_id: Name, *args: Any, **kwargs: Any) -> Any:
        """The Trainer resumes through here."""
        if Path(model_id, SETTINGS_FILE).exists():
            with reading(model_id):
                self.get_base_model().check_origin(read_settings(model_id, {})[1])
        return super().load_adapter(model_id, *args, **kwargs)


class _FusedLora(LoraLinear):
    """Adds the update within its product, where peft makes three more passes over the output."""

    def forward(self, x: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        plain = not (args or kwargs or self.disable_adapters or self.merged or self.lora_variant)
        one = self.active_adapters == ["default"] and not self.lora_bias.get("default", True)
        if not (plain and one and x.is_cpu) or torch.is_autocast_enabled("cpu"):
            return super().forward(x, *args, **kwargs)
        down, up = self.lora_A["default"], self.lora_B["default"]
        rows = x.flatten(0, -2)
        low = down(self.lora_dropout["default"](rows))
        out = self.base_layer(rows).addmm_(low, up.weight.T, alpha=self.scaling["default"])
        return out.view(*x.shape[:-1], -1)


def add_lora(model: PreTrainedModel, r: int = 16, **options: Any) -> PeftModel:
    """Wrap a model for LoRA. Its new modules and its bank train in full and stay in the adapter.

    `options` go to `peft.LoraConfig`.
    """
    ours = model.lora_options(options.setdefault("lora_alpha", 2 * r))
    if not any(re.fullmatch(ours["target_modules"], name) for name, _ in model.named_modules()):
        ours["target_modules"] = DUMMY_TARGET_MODULES  # only the new modules learn
    saved = [*ours["modules_to_save"], *options.get("modules_to_save", [])]
    options = ours | options | {"modules_to_save": saved}
    backbone = model.name_or_path and lasting_name(model.name_or_path)
    config = LoraConfig(task_type="SEQ_2_SEQ_LM", r=r, **options)
    if model.dtype == torch.float32:
        config._register_custom_module({nn.Linear: _FusedLora})
    wrapped = _LoraModel(model, config)
    wrapped.active_peft_config.base_model_name_or_path = backbone
    wrapped.base_digests = model.origin_digests
    return wrapped


@contextmanager
def frozen_in_bfloat16(model: nn.Module) -> Iterator[None]:
    """Cast frozen linear layers once, where autocast would at every use. Results are the same."""
    frozen = {
        layer: dict(layer.named_parameters())
        for layer in model.modules()
        if isinstance(layer, nn.Linear) and not any(p.requires_grad for p in layer.parameters())
    }
    try:
        for layer, weights in frozen.items():
            for name, weight in weights.items():
                setattr(layer, name, nn.Parameter(weight.to(torch.bfloat16), requires_grad=False))
        with disable_input_dtype_casting(model):
            yield
    finally:
        for layer, weights in frozen.items():
            for name, weight in weights.items():
                setattr(layer, name, weight)


def merge_adapter(
    model: PreTrainedModel, config: PeftConfig, stored: dict[str, Tensor]
) -> PreTrainedModel:
    wrapped = PeftModel(model, config)
    load_adapter_weights(wrapped, stored)
    return wrapped.merge_and_unload().requires_grad_().eval()


def load_adapter_weights(model: PeftModel, stored: dict[str, Tensor]) -> None:
    """As peft does, but refusing an adapter that leaves any of its weights out."""
    for key, weight in get_peft_model_state_dict(model, save_embedding_layers=False).items():
        if key not in stored or stored[key].shape != weight.shape:
            raise InputError(f"the adapter is incomplete: {key} is missing or of another shape")
    set_peft_model_state_dict(model, stored)
