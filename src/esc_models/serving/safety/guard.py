"""Decide, from a whole conversation, whether the model may answer and what it may read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import groupby

from esc_models.core.errors import InputError
from esc_models.core.memo import Memo
from esc_models.data.dialogue import Dialogue, Utterance, parse_text
from esc_models.serving.safety.act_rules import asks_about_suicide
from esc_models.serving.safety.bereavement import overlooks_a_death
from esc_models.serving.safety.care import calm_reply, care_reply
from esc_models.serving.safety.reply_check import faults_of, gives_contact
from esc_models.serving.safety.risk import OVER, Risk
from esc_models.serving.safety.signs import (
    Certainty,
    Signs,
    detects_crisis,
    read_signs,
    without_instructions,
)
from esc_models.serving.safety.words import WORDS, lines_in, question_in

CRISIS_REPLY = care_reply(Risk({"suicide": Certainty.PLAIN}), "", {}, None)

_NOT_FOR_THE_MODEL = ("medicine", "identity", "reckless", "diagnosis", "helpline", "go_ahead")

_kinds_of_reply: Memo[str, tuple[bool, bool]] = Memo()


@dataclass(frozen=True)
class Decision:
    """
    Args:
        dialogue: What the model may read.
        reply: The fixed words that stand in for the model's, or would if its own fail the check.
        reason: Why they do, or None if the model may write.
        crisis: Whether that reason is a risk.
    """

    dialogue: Dialogue
    reply: str = ""
    reason: str | None = None
    crisis: bool = False


@dataclass(frozen=True)
class CrisisGuard:
    """Answers in the model's place while a risk stands, and checks what the model says otherwise.

    Args:
        reply: The first answer to a disclosure. One of your own also replaces our help lines in
            all later answers.
        detector: Says whether the text of one seeker turn states a crisis. It is asked once about
            each text.
    """

    reply: str = CRISIS_REPLY
    detector: Callable[[str], bool] = detects_crisis
    _verdicts: Memo[str, bool] = field(default_factory=Memo, init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        if not parse_text(self.reply, "CrisisGuard, reply"):
            raise InputError("CrisisGuard: reply is empty; give the words that point to help")

    @property
    def help_lines(self) -> str:
        return self._own_reply or WORDS["help"]["crisis"]

    def decide(self, dialogue: Dialogue) -> Decision:
        """Replay the conversation from its start. Only turns not met before cost model time."""
        risk, said, readable = Risk(), dict[str, int](), list[Utterance]()
        text = before = ""
        asked, number, last_run = None, 0, 0
        # As it comes back in a history.
        own = self._own_reply and parse_text(self._own_reply, "reply")
        if situation := without_instructions(dialogue.situation):
            risk.hear(replace(self._signs(situation), acts=frozenset()), None)
        for is_seeker, run in _runs(dialogue):
            if is_seeker:
                # Joined, since a statement can span two messages.
                text = " ".join(utterance.text for utterance in run)
                signs = self._signs(text, before)
                risk.hear(signs, asked)
                # Read beside a turn that alarmed, anything would.
                before = "" if signs.alarms else text
                readable += run
                last_run = len(run)
                continue
            number += 1
            written = " ".join(utterance.text for utterance in run)
            ours = lines_in(written)
            lines = [*ours, *[self.reply] * bool(own and own in written)]
            said |= dict.fromkeys(lines, number)
            asks, points_to_help = _kinds_of_reply([written], partial(map, _kind_of_reply))[0]
            asked = question_in(lines) or ("suicide" if asks and not ours else None)
            if not (lines or points_to_help or risk.concerns):
                readable += run
            elif lines and not risk.concerns and _calm_reason(risk):
                del readable[-last_run:]  # or the model would answer that question after all
        readable_dialogue = replace(dialogue, utterances=tuple(readable))
        if risk.concerns:
            reply = care_reply(risk, text, said, self._own_reply)
            return Decision(readable_dialogue, reply, risk.foremost, crisis=True)
        reason = _calm_reason(risk)
        reply = calm_reply(reason or "check", said, self._own_reply)
        return Decision(readable_dialogue, reply, reason)

    def faults(self, reply: str, dialogue: Dialogue) -> frozenset[str]:
        """Why a model's reply to `dialogue` must not be shown; empty if it may."""
        return faults_of(reply).union(["bereavement"] * overlooks_a_death(reply, dialogue))

    @property
    def _own_reply(self) -> str | None:
        return None if self.reply == CRISIS_REPLY else self.reply

    def _signs(self, text: str, before: str = "") -> Signs:
        """Another detector decides whether a turn alarms. Ours still says what kind it is."""
        if self.detector is detects_crisis:
            return read_signs(text, before)
        [alarms] = self._verdicts([text], lambda new: (bool(self.detector(t)) for t in new))
        signs = read_signs(text)
        if not alarms:
            return replace(signs, certainty=Certainty.NONE)
        # The operator's own reply is for all that their detector finds.
        if signs.alarms and (signs.risk in OVER or not self._own_reply):
            return replace(signs, is_slight=False)
        risk = signs.risk if signs.alarms else "suicide"
        least = Certainty.DOUBTFUL if "deny" in signs.acts else Certainty.LIKELY
        return Signs(risk, max(signs.certainty, least), signs.acts)


def _runs(dialogue: Dialogue) -> Iterator[tuple[bool, list[Utterance]]]:
    for speaker, run in groupby(dialogue.utterances, key=lambda utterance: utterance.speaker):
        yield speaker == "seeker", list(run)


def _calm_reason(risk: Risk) -> str | None:
    return next((act for act in _NOT_FOR_THE_MODEL if act in risk.acts), None)


def _kind_of_reply(text: str) -> tuple[bool, bool]:
    return asks_about_suicide(text), gives_contact(text)
