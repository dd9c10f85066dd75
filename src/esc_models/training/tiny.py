"""A small random BART or BERT with a vocabulary of its own, which needs no download."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from tokenizers import ByteLevelBPETokenizer
from transformers import (
    BartConfig,
    BartForConditionalGeneration,
    BartTokenizer,
    BertConfig,
    BertModel,
    BertTokenizer,
    set_seed,
)

from esc_models.core.files import own_cache_folder, staged
from esc_models.data.dialogue import Dialogue
from esc_models.version import __version__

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


def tiny_backbone(dialogues: Iterable[Dialogue], seed: int) -> Path:
    def save(folder: Path, texts: list[str]) -> None:
        save_random_bart(folder, learn_tokenizer(texts, 2000, 1), **_TINY_BART)

    return _cached(TINY, save, dialogues, seed)


def tiny_encoder(dialogues: Iterable[Dialogue], seed: int) -> Path:
    def save(folder: Path, texts: list[str]) -> None:
        save_random_bert(folder, word_tokenizer(texts, 2000), **_TINY_BERT)

    return _cached(f"{TINY}-encoder", save, dialogues, seed)


def _cached(
    kind: str, save: Callable[[Path, list[str]], None], dialogues: Iterable[Dialogue], seed: int
) -> Path:
    """Its folder in the cache, where an adapter that was trained on it can find it again."""
    texts = [f"{u.speaker}: {u.text}" for dialogue in dialogues for u in dialogue.utterances]
    digest = hashlib.sha256(json.dumps([__version__, seed, texts]).encode()).hexdigest()
    folder = own_cache_folder(kind) / digest[:16]
    if not folder.exists():
        set_seed(seed)
        with staged(folder) as draft:
            save(draft, texts)
    return folder


def word_tokenizer(texts: Iterable[str], most_words: int) -> BertTokenizer:
    """The commonest words, each whole. WordPiece's own learner differs from run to run."""
    counts = Counter(word for text in texts for word in re.findall(r"\w+|\S", text.lower()))
    words = [word for word, _ in counts.most_common(most_words)]
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words]
    return BertTokenizer(vocab={token: number for number, token in enumerate(tokens)})


def learn_tokenizer(texts: Iterable[str], most_tokens: int, min_frequency: int) -> BartTokenizer:
    """The vocabulary is learned from `texts`, and can spell anything else in bytes."""
    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator(
        (f" {text}" for text in texts),
        vocab_size=most_tokens,
        min_frequency=min_frequency,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        show_progress=False,
    )
    learned = json.loads(learner.to_str())["model"]
    return BartTokenizer(vocab=learned["vocab"], merges=list(map(tuple, learned["merges"])))


def save_random_bart(folder: Path, tokenizer: BartTokenizer, **shape: Any) -> None:
    tokenizer.save_pretrained(folder)
    config = BartConfig(**{"vocab_size": len(tokenizer), **shape})
    BartForConditionalGeneration(config).save_pretrained(folder)


def save_random_bert(folder: Path, tokenizer: BertTokenizer, **shape: Any) -> None:
    tokenizer.save_pretrained(folder)
    BertModel(BertConfig(**{"vocab_size": len(tokenizer), **shape})).save_pretrained(folder)
