"""The Auto classes' knowledge of our models, and the loading of any of them by name."""

from typing import Any

from transformers import AutoConfig, AutoModel, AutoModelForSeq2SeqLM, AutoProcessor

from esc_models.core.errors import InputError
from esc_models.core.format import Name, hub_options, read_json, reading
from esc_models.models.ectg.configuration import EctgConfig
from esc_models.models.ectg.modeling import EctgForConditionalGeneration
from esc_models.models.ectg.processing import EctgProcessor
from esc_models.models.modern.configuration import ModernConfig
from esc_models.models.modern.modeling import ModernForConditionalGeneration
from esc_models.models.modern.processing import ModernProcessor

_MODELS: dict[str, tuple[Any, Any]] = {
    ModernConfig.model_type: (ModernForConditionalGeneration, ModernProcessor),
    EctgConfig.model_type: (EctgForConditionalGeneration, EctgProcessor),
}

for _type, (_model, _processor) in _MODELS.items():
    AutoConfig.register(_type, _model.config_class)
    AutoModel.register(_model.config_class, _model)
    AutoModelForSeq2SeqLM.register(_model.config_class, _model)
    AutoProcessor.register(_model.config_class, _processor)


def load_pretrained(
    name_or_folder: Name, *, conceptnet: Name | None = None, **options: Any
) -> tuple[Any, Any]:
    """The model and the processor of a whole checkpoint or of an adapter.

    `conceptnet`, a dump or an index, is attached to the processor.
    `options` go to the model's `from_pretrained`.
    """
    hub = hub_options(options)
    with reading(name_or_folder):
        model_type = read_json(name_or_folder, "config.json", hub).get("model_type")
        if model_type not in _MODELS:
            raise InputError(f"the model type is {model_type!r}, not {' or '.join(_MODELS)}")
    model_class, processor_class = _MODELS[model_type]
    model = model_class.from_pretrained(name_or_folder, **options)
    processor = processor_class.from_pretrained(name_or_folder, conceptnet=conceptnet, **hub)
    with reading(name_or_folder):
        processor.check_matches(model.config)
    return model, processor
