"""All the scores of predicted replies against their references."""

from collections.abc import Sequence

from esc_models.data.dialogue import parse_text
from esc_models.evaluation.metrics.bleu import bleu_statistics, corpus_bleu
from esc_models.evaluation.metrics.cider import cider_scores
from esc_models.evaluation.metrics.meteor import corpus_meteor, statistics_if_available
from esc_models.evaluation.metrics.pairs import check_paired
from esc_models.evaluation.metrics.rouge import rouge_l_scores
from esc_models.evaluation.metrics.words import Words, count_ngrams, split_words


def score_text(
    predictions: Sequence[str], references: Sequence[str], *, meteor: bool = True
) -> dict[str, float | None]:
    """BLEU-1 to 4, ROUGE-L, METEOR, CIDEr and Dist-1/2, each times 100.

    METEOR is None where it is switched off or cannot run.
    """
    check_paired(predictions=predictions, references=references)
    predicted, wanted = _words(predictions, "prediction"), _words(references, "reference")
    bleu = corpus_bleu(bleu_statistics(predicted, wanted))
    aligned = statistics_if_available(predicted, wanted) if meteor else None
    scores = {
        **{f"bleu{order}": score for order, score in enumerate(bleu, 1)},
        "rouge_l": rouge_l_scores(predicted, wanted).mean(),
        "meteor": None if aligned is None else corpus_meteor(aligned),
        "cider": cider_scores(predicted, wanted).mean(),
        "dist1": distinct_share(predicted, 1),
        "dist2": distinct_share(predicted, 2),
    }
    return {name: None if score is None else 100 * float(score) for name, score in scores.items()}


def _words(texts: Sequence[str], name: str) -> list[Words]:
    return [split_words(parse_text(text, f"{name} {n}")) for n, text in enumerate(texts, 1)]


def distinct_share(predictions: Sequence[Words], order: int) -> float:
    ngrams = [ngram for words in predictions for ngram in count_ngrams(words, order).elements()]
    return len(set(ngrams)) / len(ngrams) if ngrams else 0.0
