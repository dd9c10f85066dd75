"""The metrics as a Trainer's `compute_metrics`."""

from typing import Any

from numpy import ndarray
from transformers import EvalPrediction

from esc_models.data.processor import DialogueProcessor
from esc_models.evaluation.metrics.perplexity import perplexity
from esc_models.evaluation.metrics.text import score_text


class ReplyMetrics:
    """Scores what the Trainer hands over, which its `predict_with_generate` decides.

    Without generation: perplexity, and the scores of its strategies or concepts. With it:
    the text metrics, of which METEOR starts Java each time and can be switched off.
    """

    def __init__(self, processor: DialogueProcessor, *, meteor: bool = True) -> None:
        self.processor = processor
        self.meteor = meteor

    def __call__(self, evaluation: EvalPrediction) -> dict[str, float]:
        if isinstance(evaluation.predictions, tuple):
            scores = self._of_outputs(*evaluation.predictions)
        else:
            scores = self._of_text(evaluation)
        return {name: score for name, score in scores.items() if isinstance(score, float)}

    def _of_text(self, evaluation: EvalPrediction) -> dict[str, Any]:
        labels = evaluation.label_ids
        references = self.processor.decode_replies(
            labels[0] if isinstance(labels, tuple) else labels
        )
        predictions = self.processor.decode_replies(evaluation.predictions)
        return score_text(predictions, references, meteor=self.meteor)

    def _of_outputs(self, losses: ndarray, lengths: ndarray, *choices: ndarray) -> dict[str, Any]:
        """`choices`, if a model makes any, are its concepts or strategies, then the gold ones."""
        # Packed rows are padded to the same number of replies.
        real = lengths > 0
        scores = {"perplexity": perplexity(losses[real], lengths[real])} if real.any() else {}
        return scores | self.processor.score_choices(real, *choices)
