"""BERTScore F1 (Zhang et al., 2020), with its authors' matching and choice of layers."""

from collections import defaultdict
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING

from tqdm import tqdm

from esc_models.core.errors import InputError
from esc_models.data.punctuation import join_punctuation

if TYPE_CHECKING:
    from transformers import PreTrainedModel, PreTrainedTokenizerBase

# Commands read this for their --help, so torch is imported only inside the functions.
DEFAULT_MODEL = "FacebookAI/roberta-large"

_BATCH_PAIRS = 32
# bert-score knows these owners' models by the names that they had before the Hub gave them one.
_OWNERS = ("FacebookAI", "distilbert", "google-bert", "albert", "xlnet")


def bertscore(
    predictions: Sequence[str], references: Sequence[str], model: str = DEFAULT_MODEL
) -> float:
    """Mean F1 times 100, without idf weights or rescaling. A pair with an empty text scores 0."""
    from esc_models.core.hardware import best_device

    if len(predictions) != len(references) or not predictions:
        raise InputError(
            f"BERTScore needs a reference for each of one or more predictions; "
            f"found {len(predictions)} predictions and {len(references)} references"
        )
    device = best_device()
    encoder, tokenizer = _load(model)
    encoder.to(device)
    weights = defaultdict(lambda: 1.0, {tokenizer.cls_token_id: 0.0, tokenizer.sep_token_id: 0.0})
    # bert-score fails on an empty text under transformers 5; its own rule gives such a pair 0.
    texts = zip(map(join_punctuation, predictions), map(join_punctuation, references), strict=True)
    pairs = [(p, r) for p, r in texts if p.strip() and r.strip()]
    pairs.sort(key=lambda pair: max(map(len, pair)))
    total = 0.0
    for start in tqdm(range(0, len(pairs), _BATCH_PAIRS), desc="BERTScore", delay=1):
        said, wanted = map(list, zip(*pairs[start : start + _BATCH_PAIRS], strict=True))
        scores = _package().bert_cos_score_idf(
            encoder, wanted, said, tokenizer, weights, device=device
        )
        total += scores[:, 2].double().sum().item()
    return 100 * total / len(predictions)


def bertscore_signature(model: str = DEFAULT_MODEL) -> dict[str, str]:
    """The signature's fields. It loads no weights, so call it early to learn of a mistake."""
    return {"bertscore_model": model, "bertscore_layer": str(_layer(model))}


def _package() -> ModuleType:
    try:
        from bert_score import utils
    except ImportError as error:
        raise InputError("BERTScore needs an extra; run `pip install bert-score`") from error
    return utils


def _layer(model: str) -> int:
    """The layer that the metric's authors tuned for this model, or else its last."""
    from transformers import AutoConfig

    from esc_models.core.format import reading

    tuned = _package().model2layers
    with reading(model):
        config = AutoConfig.from_pretrained(model)
        if config.is_encoder_decoder:
            raise InputError(f"BERTScore needs an encoder alone, such as {DEFAULT_MODEL}")
    owner, _, name = model.partition("/")
    return tuned.get(name if owner in _OWNERS else model, config.num_hidden_layers)


def _load(model: str) -> tuple["PreTrainedModel", "PreTrainedTokenizerBase"]:
    from transformers import AutoModel

    from esc_models.core.format import reading
    from esc_models.core.tokenizer import load_tokenizer

    layer = _layer(model)
    with reading(model):
        # bert-score asks for RoBERTa's leading space in a way that transformers 5 ignores.
        tokenizer = load_tokenizer(model, add_prefix_space=True, split_special_tokens=True)
        if None in (tokenizer.cls_token_id, tokenizer.sep_token_id, tokenizer.pad_token_id):
            raise InputError(f"BERTScore needs a BERT-like encoder, such as {DEFAULT_MODEL}")
        encoder = AutoModel.from_pretrained(model, num_hidden_layers=layer, dtype="float32")
    # Some tokenizers state no limit. That of BERT and RoBERTa is 512.
    tokenizer.model_max_length = min(tokenizer.model_max_length, 512)
    return encoder, tokenizer
