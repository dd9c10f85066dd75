"""The scores as `evaluate` metrics that load without the Hub."""

from typing import Any

import evaluate
from datasets import Features, Value

from esc_models.core.errors import InputError
from esc_models.core.files import own_cache_folder
from esc_models.evaluation.metrics.perplexity import perplexity, reply_mean_perplexity
from esc_models.evaluation.metrics.strategy import score_strategies
from esc_models.evaluation.metrics.text import score_text

# `evaluate.combine` hands every metric the inputs of all, so each `_compute` ignores the others'.


class Text(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return _describe(
            "BLEU-1 to 4, ROUGE-L, METEOR, CIDEr and Dist-1/2 of replies.",
            predictions="string",
            references="string",
        )

    def _compute(self, *, meteor: bool = True, **inputs: Any) -> dict[str, Any]:
        return score_text(inputs["predictions"], inputs["references"], meteor=meteor)


class Strategy(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return _describe(
            "Accuracy, F1, preference bias and confusion matrix of strategy names.",
            predictions="string",
            references="string",
        )

    def _compute(self, **inputs: Any) -> dict[str, Any]:
        return score_strategies(inputs["predictions"], inputs["references"])


class Perplexity(evaluate.Metric):
    def _info(self) -> evaluate.MetricInfo:
        return _describe(
            "Perplexity from each reply's summed negative log-likelihood and token count.",
            losses="float64",
            lengths="int64",
        )

    def _compute(self, **inputs: Any) -> dict[str, Any]:
        replies = inputs["losses"], inputs["lengths"]
        return {
            "perplexity": perplexity(*replies),
            "reply_mean_perplexity": reply_mean_perplexity(*replies),
        }


_METRICS = {"text": Text, "strategy": Strategy, "perplexity": Perplexity}


def load_metric(name: str, **options: Any) -> evaluate.Metric:
    """The metric "text", "strategy" or "perplexity". `options` are those of `evaluate.Metric`."""
    if name not in _METRICS:
        raise InputError(f"unknown metric {name!r:.60}; use one of {', '.join(_METRICS)}")
    # By default `evaluate` writes the texts to a cache that all can read. Several processes do
    # need files to meet in, which it deletes in `compute`.
    if options.get("num_process", 1) == 1:
        options.setdefault("keep_in_memory", True)
    if not options.get("keep_in_memory") and not options.get("cache_dir"):
        options["cache_dir"] = str(own_cache_folder("metrics"))
    return _METRICS[name](**options)


def _describe(description: str, **dtypes: str) -> evaluate.MetricInfo:
    features = Features({name: Value(dtype) for name, dtype in dtypes.items()})
    return evaluate.MetricInfo(description=description, citation="", features=features)
