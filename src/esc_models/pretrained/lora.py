"""LoRA through peft, with adapters that hold everything the backbone does not."""

from pathlib import Path
from typing import Any

from peft import (
    LoraConfig,
    PeftConfig,
    PeftModel,
    PeftModelForSeq2SeqLM,
    get_peft_model_state_dict,
    set_peft_model_state_dict,
)
from safetensors.torch import load_file
from torch import Tensor
from transformers import PreTrainedModel

from esc_models.errors import InputError


class _LoraModel(PeftModelForSeq2SeqLM):
    def save_pretrained(self, save_directory: str, **kwargs: Any) -> None:
        """Save the configs too: the backbone's would not say which model the adapter is for."""
        # Embeddings are never trained here, and peft would ask the Hub whether they changed.
        super().save_pretrained(save_directory, **{"save_embedding_layers": False, **kwargs})
        if kwargs.get("is_main_process", True):
            self.get_base_model().config.save_pretrained(save_directory)
            self.get_base_model().generation_config.save_pretrained(save_directory)


def add_lora(model: PreTrainedModel, r: int = 16, **options: Any) -> PeftModel:
    """Wrap a model for LoRA. Its new modules and its bank train in full and stay in the adapter.

    `options` go to `peft.LoraConfig`.
    """
    adapted, new = model.lora_modules()
    options = {"lora_alpha": 2 * r, "target_modules": adapted, **options}
    options["modules_to_save"] = [*new, *options.get("modules_to_save", [])]
    backbone = model.name_or_path
    if backbone and Path(backbone).is_dir():
        backbone = str(Path(backbone).resolve())
    wrapped = _LoraModel(model, LoraConfig(task_type="SEQ_2_SEQ_LM", r=r, **options))
    wrapped.active_peft_config.base_model_name_or_path = backbone
    return wrapped


def merge_adapter(
    model: PreTrainedModel, config: PeftConfig, weights: Path | dict[str, Tensor]
) -> PreTrainedModel:
    """Fold an adapter into `model`, refusing one that leaves any of its weights out."""
    wrapped = PeftModel(model, config)
    stored = load_file(weights) if isinstance(weights, Path) else weights
    expected = get_peft_model_state_dict(wrapped, save_embedding_layers=False)
    for key, weight in expected.items():
        if key not in stored or stored[key].shape != weight.shape:
            raise InputError(f"the adapter is incomplete: {key} is missing or of another shape")
    set_peft_model_state_dict(wrapped, stored)
    return wrapped.merge_and_unload().requires_grad_().eval()
