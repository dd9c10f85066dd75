"""The metrics as a Trainer's `compute_metrics`."""

from typing import Any

from transformers import EvalPrediction

from esc_models.evaluation.perplexity import perplexity
from esc_models.evaluation.strategy import score_strategies
from esc_models.evaluation.text import score_text
from esc_models.modern.processing import ModernProcessor


class ReplyMetrics:
    """Scores what the Trainer hands over, which its `predict_with_generate` decides.

    Without generation: perplexity, and strategy accuracy and F1. With it: the text metrics, of
    which METEOR starts Java each time and can be switched off.
    """

    def __init__(self, processor: ModernProcessor, *, meteor: bool = True) -> None:
        self.processor = processor
        self.meteor = meteor

    def __call__(self, evaluation: EvalPrediction) -> dict[str, float]:
        generated = not isinstance(evaluation.predictions, tuple)
        scores = self._of_text(evaluation) if generated else self._of_losses(evaluation)
        return {name: score for name, score in scores.items() if isinstance(score, float)}

    def _of_text(self, evaluation: EvalPrediction) -> dict[str, Any]:
        labels = evaluation.label_ids
        references = self.processor.decode_replies(
            labels[0] if isinstance(labels, tuple) else labels
        )
        predictions = self.processor.decode_replies(evaluation.predictions)
        return score_text(predictions, references, meteor=self.meteor)

    def _of_losses(self, evaluation: EvalPrediction) -> dict[str, Any]:
        # Packed rows are padded to the same number of replies.
        real = evaluation.predictions[1] > 0
        losses, lengths, predicted, gold = (values[real] for values in evaluation.predictions)
        scores = {"perplexity": perplexity(losses, lengths)}
        if (known := gold >= 0).any():
            names = self.processor.strategies
            scores |= score_strategies(
                *([names[i] for i in ids[known]] for ids in (predicted, gold))
            )
        return scores
