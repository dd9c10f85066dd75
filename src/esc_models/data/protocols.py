"""The ways in which papers cut a dialogue into a context and the reply to predict."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby

from esc_models.core.errors import InputError
from esc_models.data.dialogue import Dialogue, Utterance

PROTOCOLS = ("merged", "turns", "authors", "paper")

PAPER_REFERENCE_TOKENS = 64


@dataclass(frozen=True, slots=True)
class Example:
    """The supporter's `dialogue.utterances[start:stop]`, as the reply to all that came before."""

    dialogue: Dialogue
    start: int
    stop: int

    @property
    def id(self) -> str:
        return f"{self.dialogue.id}:{self.start}"

    @property
    def context(self) -> tuple[Utterance, ...]:
        return self.dialogue.utterances[: self.start]

    @property
    def reply(self) -> str:
        return " ".join(utterance.text for utterance in self._turn)

    @property
    def strategy(self) -> str | None:
        """The first label in the reply."""
        return next((utterance.strategy for utterance in self._turn if utterance.strategy), None)

    @property
    def _turn(self) -> tuple[Utterance, ...]:
        return self.dialogue.utterances[self.start : self.stop]


def check_protocol(protocol: str) -> None:
    if protocol not in PROTOCOLS:
        raise InputError(f"unknown protocol {protocol!r:.60}; use one of {', '.join(PROTOCOLS)}")


def cut_examples(dialogue: Dialogue, protocol: str) -> list[Example]:
    """`merged` has an example for each run of supporter utterances, `turns` for each utterance.

    `authors`, the cut of ESConv's own, is `turns` without an utterance that opens the dialogue.
    `paper` is `merged` without the replies labelled "Others". An utterance that is no target
    ends a run, and has no example.
    """
    check_protocol(protocol)
    runs = list(_supporter_runs(dialogue))
    if protocol in ("turns", "authors"):
        starts = (start for run in runs for start in run if start or protocol == "turns")
        return [Example(dialogue, start, start + 1) for start in starts]
    examples = [Example(dialogue, run.start, run.stop) for run in runs]
    if protocol == "paper":
        return [example for example in examples if example.strategy != "Others"]
    return examples


def _supporter_runs(dialogue: Dialogue) -> Iterator[range]:
    start = 0
    for is_target, run in groupby(
        u.speaker == "supporter" and u.target for u in dialogue.utterances
    ):
        stop = start + len(list(run))
        if is_target:
            yield range(start, stop)
        start = stop


def as_read(dialogue: Dialogue, protocol: str) -> Dialogue:
    """`paper` shows a model no strategy: MultiESC's are not ESConv's, whatever their names."""
    if protocol != "paper":
        return dialogue
    unlabelled = (replace(utterance, strategy=None) for utterance in dialogue.utterances)
    return replace(dialogue, utterances=tuple(unlabelled))
