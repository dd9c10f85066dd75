"""The backbones of the tiny recipes."""

from collections.abc import Callable, Iterable
from pathlib import Path

from transformers import (
    set_seed,
)

from esc_models.core.cache import cached_file
from esc_models.core.files import own_cache_folder
from esc_models.core.random_models import (
    learn_tokenizer,
    save_random_bart,
    save_random_bert,
    save_random_chat_model,
    word_tokenizer,
)
from esc_models.data.dialogue import Dialogue

TINY = "tiny-random"

_TINY_BERT = {
    "hidden_size": 64,
    "num_hidden_layers": 1,
    "num_attention_heads": 4,
    "intermediate_size": 128,
    "initializer_range": 0.1,
}
_TINY_BART = {
    "d_model": 64,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 4,
    "decoder_attention_heads": 4,
    "encoder_ffn_dim": 128,
    "decoder_ffn_dim": 128,
    "init_std": 0.05,
}
_TINY_LLAMA = {
    "hidden_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 128,
    "initializer_range": 0.05,
}


def tiny_backbone(dialogues: Iterable[Dialogue], seed: int) -> Path:
    def save(folder: Path, texts: list[str]) -> None:
        save_random_bart(folder, learn_tokenizer(texts, 2000, 1), **_TINY_BART)

    return _cached(TINY, save, dialogues, seed)


def tiny_chat_backbone(dialogues: Iterable[Dialogue], seed: int) -> Path:
    def save(folder: Path, texts: list[str]) -> None:
        tokenizer = learn_tokenizer([*texts, "\nsystem\nuser\nassistant"], 2000, 1)
        save_random_chat_model(folder, tokenizer, "llama", **_TINY_LLAMA)

    return _cached(f"{TINY}-chat", save, dialogues, seed)


def tiny_encoder(dialogues: Iterable[Dialogue], seed: int) -> Path:
    def save(folder: Path, texts: list[str]) -> None:
        save_random_bert(folder, word_tokenizer(texts, 2000), **_TINY_BERT)

    return _cached(f"{TINY}-encoder", save, dialogues, seed)


def _cached(
    kind: str, save: Callable[[Path, list[str]], None], dialogues: Iterable[Dialogue], seed: int
) -> Path:
    """Its folder in the cache, where an adapter that was trained on it can find it again."""
    texts = [f"{u.speaker}: {u.text}" for dialogue in dialogues for u in dialogue.utterances]

    def write(folder: Path) -> None:
        set_seed(seed)
        save(folder, texts)

    return cached_file(own_cache_folder(kind), [seed, texts], write)
