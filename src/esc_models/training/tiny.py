"""A small random BART with a vocabulary of its own, which needs no download."""

import json
from collections.abc import Iterable
from pathlib import Path

from tokenizers import ByteLevelBPETokenizer
from transformers import BartConfig, BartForConditionalGeneration, BartTokenizer

_WIDTH = 64


def save_tiny_backbone(folder: Path, texts: Iterable[str]) -> None:
    """The vocabulary is learned from `texts`, and can spell anything else in bytes."""
    learner = ByteLevelBPETokenizer()
    learner.train_from_iterator(
        (f" {text}" for text in texts),
        vocab_size=2000,
        min_frequency=1,
        special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"],
        show_progress=False,
    )
    learned = json.loads(learner.to_str())["model"]
    tokenizer = BartTokenizer(vocab=learned["vocab"], merges=list(map(tuple, learned["merges"])))
    config = BartConfig(
        vocab_size=len(tokenizer),
        d_model=_WIDTH,
        encoder_layers=1,
        decoder_layers=2,
        encoder_attention_heads=4,
        decoder_attention_heads=4,
        encoder_ffn_dim=2 * _WIDTH,
        decoder_ffn_dim=2 * _WIDTH,
        init_std=0.05,
    )
    tokenizer.save_pretrained(folder)
    BartForConditionalGeneration(config).save_pretrained(folder)
