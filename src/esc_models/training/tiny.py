"""A small random BART with a vocabulary of its own, which needs no download."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from huggingface_hub import cached_assets_path
from tokenizers import ByteLevelBPETokenizer
from transformers import BartConfig, BartForConditionalGeneration, BartTokenizer, set_seed

from esc_models.data.dialogue import Dialogue
from esc_models.files import staged
from esc_models.version import __version__

_TINY = {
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
    """Its folder in the cache, where an adapter that was trained on it can find it again."""
    texts = [f"{u.speaker}: {u.text}" for dialogue in dialogues for u in dialogue.utterances]
    digest = hashlib.sha256(json.dumps([__version__, seed, texts]).encode()).hexdigest()
    folder = cached_assets_path("esc_models", "tiny-random") / digest[:16]
    if not folder.exists():
        set_seed(seed)
        with staged(folder) as draft:
            save_random_bart(draft, learn_tokenizer(texts, 2000, 1), **_TINY)
    return folder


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
