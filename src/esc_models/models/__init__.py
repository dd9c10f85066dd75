"""Our models. Each folder exports one `ModelSpec`, through which all else finds it."""

import esc_models.core.lora  # noqa: F401 - has peft's own wrapping keep a model whole
from esc_models.core.spec import register
from esc_models.models import ectg, modern
from esc_models.models.modern import chat

register(modern.SPEC)
register(chat.SPEC)
register(ectg.SPEC)
