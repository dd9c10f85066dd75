"""One line that says how a figure was made, so that unlike figures are not compared unawares."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from urllib.parse import quote

from esc_models.data.dialogue import parse_text
from esc_models.version import __version__


def signature(
    references: Sequence[str], *, protocol: str | None = None, split: str | None = None, **more: str
) -> str:
    """Fields as "key:value|key:value". The digest covers the references and their order."""
    lines = (parse_text(text, f"reference {n}") + "\n" for n, text in enumerate(references, 1))
    fields = {
        "protocol": protocol or "unknown",
        "split": split or "unknown",
        "examples": str(len(references)),
        "references": hashlib.sha256("".join(lines).encode()).hexdigest()[:12],
        "words": f"nltk-{version('nltk')}-lower",
        **dict(sorted(more.items())),
        "version": __version__,
    }
    return "|".join(f"{key}:{quote(value, safe='/+,=@ ')}" for key, value in fields.items())
