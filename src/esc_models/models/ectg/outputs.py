"""What ECTG returns."""

from dataclasses import dataclass

from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput, Seq2SeqLMOutput


@dataclass
class EctgEncoderOutput(BaseModelOutput):
    """All that a decoder reads. `last_hidden_state` encodes the concepts and the context, D^c.

    Args:
        source_ids: [batch, length], its tokens, and -1 where there is none.
        copy_keys: [batch, length, size], for the copy attention.
        concept_ids: [batch, max_concepts], the predicted vertices, padded with -1.
        head_ids: The vertex from which each of those was reached.
        given: [batch], whether the caller's concepts took the place of the predicted ones.
        concept_input_ids: [batch, n], the tokens of the concepts in use, with -1 in the gaps.
        concept_states, concept_mask: What the Insertion Transformer reads: hdc, then H_cls.
    """

    source_ids: Tensor | None = None
    copy_keys: Tensor | None = None
    concept_ids: Tensor | None = None
    head_ids: Tensor | None = None
    given: Tensor | None = None
    concept_input_ids: Tensor | None = None
    concept_states: Tensor | None = None
    concept_mask: Tensor | None = None


@dataclass
class EctgOutput(Seq2SeqLMOutput):
    """`loss` is the generation loss + L_g + r L_c. An ablation's missing terms are None.

    Args:
        logits: [batch, length, vocabulary], the float32 log of the mixture. None in a training
            step with labels, which has no use for it.
        insertion_loss, concept_loss: L_g and L_c.
        reply_losses: [batch], each reply's summed negative log-likelihood.
        reply_lengths: [batch], the number of tokens in that sum; 0 without the generator.
        concept_ids: [batch, max_concepts], the concepts that the generator read.
        concept_labels: As given, so that metrics have them whatever `label_names` is.
    """

    generation_loss: Tensor | None = None
    insertion_loss: Tensor | None = None
    concept_loss: Tensor | None = None
    reply_losses: Tensor | None = None
    reply_lengths: Tensor | None = None
    concept_ids: Tensor | None = None
    concept_labels: Tensor | None = None
