"""One line that says how a figure was made, so that unlike figures are not compared unawares."""

import hashlib
from collections.abc import Sequence
from importlib.metadata import version
from urllib.parse import quote, unquote

from esc_models.core.errors import InputError
from esc_models.data.dialogue import parse_text
from esc_models.version import __version__

# How `split_words` cuts a text. It changes whenever that does.
WORDS = f"nltk-{version('nltk')}-lower-joined"


def signature(
    references: Sequence[str], *, protocol: str | None = None, split: str | None = None, **more: str
) -> str:
    """Fields as "key:value|key:value". The digest covers the references and their order."""
    fields = {
        "protocol": protocol or "unknown",
        "split": split or "unknown",
        **describe_references(references),
        "words": WORDS,
        # Stored evaluations without this had the model read MultiESC's split punctuation.
        **({"punctuation": "joined"} if protocol == "paper" else {}),
        **dict(sorted(more.items())),
        "version": __version__,
    }
    return "|".join(f"{key}:{quote(value, safe='/+,=@ ')}" for key, value in fields.items())


def describe_references(references: Sequence[str]) -> dict[str, str]:
    """The fields that any prediction file states by itself."""
    lines = (parse_text(text, f"reference {n}") + "\n" for n, text in enumerate(references, 1))
    digest = hashlib.sha256("".join(lines).encode()).hexdigest()[:12]
    return {"examples": str(len(references)), "references": digest}


def parse_signature(line: object, place: str) -> dict[str, str]:
    if not isinstance(line, str) or not all(":" in field for field in line.split("|")):
        raise InputError(f'{place}: expected a signature like "split:test|...", found {line!r:.60}')
    fields = (field.split(":", 1) for field in line.split("|"))
    return {key: unquote(value) for key, value in fields}
