"""Emotional-support dialogue models for Hugging Face Transformers.

Importing the package registers its models with the Auto classes, and the `emotional-support` task.
"""

import sys
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.version import __version__

__all__ = [
    "CauseExtractor",
    "ConceptPrompts",
    "ConversationCache",
    "CrisisGuard",
    "DataCollatorForEctg",
    "DataCollatorForModern",
    "EctgCallback",
    "EctgConfig",
    "EctgForConditionalGeneration",
    "EctgProcessor",
    "EndpointHandler",
    "InputError",
    "MemoryCallback",
    "ModernConfig",
    "ModernForConditionalGeneration",
    "ModernProcessor",
    "ReplyMetrics",
    "__version__",
    "add_lora",
    "export_esconv",
    "load_empathetic_dialogues",
    "load_esconv",
    "load_metric",
    "load_pretrained",
    "serve",
]


def _is_the_command() -> bool:
    """Whether Python was started as `esc-models` or `python -m esc_models`."""
    program = sys.orig_argv[-len(sys.argv) :][:1]
    return program == ["esc_models"] or Path(*program).name in ("esc-models", "esc-models.exe")


# The commands import only what they use, which spares `--help` the seconds that torch takes.
if not _is_the_command():
    from esc_models.core.loading import load_pretrained
    from esc_models.core.lora import add_lora
    from esc_models.data.loading import export_esconv, load_empathetic_dialogues, load_esconv
    from esc_models.evaluation.metrics.modules import load_metric
    from esc_models.models.ectg.causes.extractor import CauseExtractor
    from esc_models.models.ectg.configuration import EctgConfig
    from esc_models.models.ectg.modeling import EctgForConditionalGeneration
    from esc_models.models.ectg.processing import DataCollatorForEctg, EctgProcessor
    from esc_models.models.ectg.prompts import ConceptPrompts
    from esc_models.models.modern.configuration import ModernConfig
    from esc_models.models.modern.conversation_cache import ConversationCache
    from esc_models.models.modern.modeling import ModernForConditionalGeneration
    from esc_models.models.modern.processing import DataCollatorForModern, ModernProcessor
    from esc_models.serving import pipeline as _pipeline  # noqa: F401
    from esc_models.serving.endpoint import EndpointHandler
    from esc_models.serving.page import serve
    from esc_models.serving.safety.guard import CrisisGuard
    from esc_models.training.callbacks import EctgCallback, MemoryCallback
    from esc_models.training.reply_metrics import ReplyMetrics
