"""Opening a tokenizer, and telling whether it is a model's own."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tokenizers import Tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerBase

from esc_models.core.errors import InputError
from esc_models.core.format import Name, reading


def load_tokenizer(name: Name, **options: Any) -> PreTrainedTokenizerBase:
    """Where it finds no vocabulary, `AutoTokenizer` makes up an empty one and raises nothing."""
    tokenizer = AutoTokenizer.from_pretrained(name, **options)
    # SentencePiece's empty vocabulary still has its mark for a space.
    if len(tokenizer) - len(tokenizer.get_added_vocab()) > 1:
        return tokenizer
    files = ", ".join(sorted(tokenizer.vocab_files_names.values()))
    advice = "" if Path(name).is_dir() else "; if you are offline, run this once with the network"
    raise InputError(f"its tokenizer's vocabulary is missing ({files}){advice}")


def text_ids(tokenizer: PreTrainedTokenizerBase, texts: Sequence[str]) -> list[list[int]]:
    """Token ids of each text, in which a spelled-out "</s>" stays text."""
    if not texts:
        return []
    options = {"add_special_tokens": False, "split_special_tokens": True, "verbose": False}
    return tokenizer(list(texts), **options)["input_ids"]


def tokenizer_digest(tokenizer: Tokenizer) -> str:
    """Added tokens do not count, so that a model may still be given some."""
    vocabulary = json.dumps(tokenizer.get_vocab(with_added_tokens=False), sort_keys=True)
    return hashlib.sha256(vocabulary.encode()).hexdigest()[:32]


def stored_tokenizer_digest(name: Name) -> str | None:
    """None for a backbone that comes without a tokenizer."""
    try:
        with reading(name):
            return tokenizer_digest(load_tokenizer(name).backend_tokenizer)
    except InputError:
        return None


def check_tokenizer(tokenizer: Tokenizer, what: str, digest: str | None, embeddings: int) -> None:
    """A model of format 1 has no `digest`, so only the number of its `embeddings` can tell."""
    size = tokenizer.get_vocab_size()
    if digest is not None:
        is_own = tokenizer_digest(tokenizer) == digest
    else:
        # Some backbones have spare embeddings, and some have none for their mask token.
        is_own = size - len(tokenizer.get_added_tokens_decoder()) <= embeddings <= 2 * size
    if not is_own:
        raise InputError(
            f"the {what} ({size:,} tokens) is not the one that the model ({embeddings:,} "
            "embeddings) was trained with; take model and processor from the same checkpoint"
        )
