"""Which of a corpus's replies an evaluation scores."""

import logging
from dataclasses import dataclass

from esc_models.data.corpus import Corpus, held_positions, hold_out
from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import Example, cut_examples
from esc_models.data.splits import parse_split
from esc_models.errors import InputError

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Selection:
    """
    Args:
        held_out: The ids of the dialogues that training would hold out, if a corpus without
            splits is scored whole.
    """

    split: str
    protocol: str
    dialogues: list[Dialogue]
    examples: list[Example]
    held_out: set[str]


def select(corpus: Corpus, protocol: str, split: str | None, limit: int | None) -> Selection:
    """The first `limit` examples of that split, or by default of the corpus's last one."""
    name, dialogues = _choose_split(corpus, split)
    held = _held_out(dialogues) if name == "train" and split is None else set()
    cut = (example for dialogue in dialogues for example in cut_examples(dialogue, protocol))
    examples = list(cut)[:limit]
    if len(examples) == limit:  # so that no later dialogue is annotated
        dialogues = dialogues[: dialogues.index(examples[-1].dialogue) + 1]
    return Selection(name, protocol, dialogues, examples, held)


def _choose_split(corpus: Corpus, asked: str | None) -> tuple[str, list[Dialogue]]:
    if asked is None:
        split = list(corpus)[-1]
        if split == "validation":
            logger.info("The corpus has no test split, so its validation split is scored")
    else:
        split = parse_split(asked, "--split")
    if split == "validation" and "train" in corpus:
        corpus = hold_out(corpus)  # the dialogues that training held out, if it had to
    if split not in corpus:
        raise InputError(f"the corpus has no {split} split; --split can be {', '.join(corpus)}")
    return split, corpus[split]


def _held_out(dialogues: list[Dialogue]) -> set[str]:
    """A corpus without splits may be the model's training data, or a test set; serve both."""
    if len(dialogues) < 2:
        return set()
    held = {dialogues[position].id for position in held_positions(dialogues)}
    logger.warning(
        "Scoring the whole corpus, which has no splits. If the model was trained on it, go by the "
        "held_out figures: they are of the %d of %d dialogues that training holds out, which "
        "--split validation scores alone.",
        *(len(held), len(dialogues)),
    )
    return held
