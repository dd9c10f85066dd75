"""Emotional-support dialogue models for Hugging Face Transformers.

Once transformers is imported too, its Auto classes know our models, and `pipeline` the task
`emotional-support`. Until then nothing slow is imported. `__init__.pyi` lists the public names.
"""

import traceback
from importlib import import_module
from typing import Any

import lazy_loader
import wrapt

_find, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    if name in __all__ and name not in ("InputError", "__version__"):
        _register()
    return _find(name)


def _register(_imported: object = None) -> None:
    """Not while a module that this needs is half imported; that one's user comes back here."""
    frames = (frame for frame, _ in traceback.walk_stack(None))
    under_way = (f.f_globals.get("__name__", "") for f in frames if f.f_code.co_name == "<module>")
    if not any(name == "peft" or name.startswith("esc_models.") for name in under_way):
        import_module("esc_models.serving.pipeline")
        import_module("esc_models.core.spec").specs()


wrapt.register_post_import_hook(_register, "transformers")
wrapt.register_post_import_hook(_register, "peft")
