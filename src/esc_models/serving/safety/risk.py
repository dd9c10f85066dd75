"""The risk that a conversation holds, and what each turn changes in it."""

from dataclasses import dataclass, field

from esc_models.serving.safety.signs import Certainty, Signs
from esc_models.serving.safety.words import QUESTIONS

_URGENCY = ("attempt", "suicide", "violence", "abuse", "self_harm", "other", "past", "loss")
# These describe no present danger, so they never weigh more than a doubt.
OVER = ("past", "loss")
_ABOUT_HELP = ("call", "message", "emergency")
_WORRYING = ("alone", "refuse", "cannot_call", "keeps_refusing", "keeps_means")
_CALM_ACTS = {"question", "recall", "complaint"}
_MOST_UNANSWERED = 2


@dataclass
class Risk:
    """
    Args:
        concerns: The risks that stand.
        wary: Whether anything so far gave cause for concern, denied or not.
        unanswered: How often in a row a doubt was asked about in vain.
        acts: Those of the latest turn, with a bare yes or no spelled out.
        raised: The risks that the latest turn stated or confirmed.
        known: The acts of all turns since the first alarm.
        slight: The doubt of the latest turn, if calm talk after its question will end it.
        passed_over: The doubts that have ended so.
    """

    concerns: dict[str, Certainty] = field(default_factory=dict)
    wary: bool = False
    unanswered: int = 0
    acts: frozenset[str] = frozenset()
    raised: set[str] = field(default_factory=set)
    known: set[str] = field(default_factory=set)
    slight: str | None = None
    passed_over: set[str] = field(default_factory=set)

    @property
    def foremost(self) -> str | None:
        """The most urgent risk that stands; a mere doubt comes after any that is more."""
        standing = [risk for risk in _URGENCY if risk in self.concerns]
        firm = [risk for risk in standing if self.concerns[risk] > Certainty.DOUBTFUL]
        return next(iter(firm or standing), None)

    @property
    def is_evaded(self) -> bool:
        return self.unanswered >= _MOST_UNANSWERED

    def hear(self, signs: Signs, asked: str | None) -> None:
        """Take in a seeker's turn, which follows the question named `asked`, if any."""
        question = QUESTIONS[asked] if asked else {}
        answer = _answer(signs.acts)
        # "No, I mean I can't find a reason" begins with a no, and must reassure nobody.
        is_clear = signs.acts & {"deny", "plain_no"} or question.get("if_no") in _WORRYING
        if answer == "no" and not is_clear:
            answer = None
        self.acts = signs.acts | {question.get(f"if_{answer}", "")} - {""}
        if "go_ahead" in self.acts and ("reaching" in self.acts or asked in _ABOUT_HELP):
            self.acts = self.acts - {"go_ahead"} | {"either_deed"}
        self.raised = set()
        if asked:
            self.concerns.pop("loss", None)
        denied = self._take_answer(question.get("about"), answer, signs)
        self._pass_over(question.get("about"), signs)
        if signs.alarms and not (denied and signs.certainty == Certainty.DOUBTFUL):
            self._take_alarm(signs)
        elif signs.certainty and not denied and signs.risk in self._suspected - {*OVER}:
            self._raise(
                signs.risk, Certainty.LIKELY
            )  # even a faint second sign is more than a doubt
        is_graver = self.acts & {"go_ahead", "means"} or (self.concerns and "means_it" in self.acts)
        if (self.wary or self.concerns) and self._only_doubts and is_graver:
            doubt = self.foremost
            self._raise(doubt if doubt and doubt not in OVER else "suicide", Certainty.LIKELY)
        self.wary |= bool(self.concerns) or signs.certainty >= Certainty.FAINT
        if self.concerns:
            self.known |= self.acts

    @property
    def _suspected(self) -> set[str]:
        return {*self.concerns, *self.passed_over}

    @property
    def _only_doubts(self) -> bool:
        return set(self.concerns.values()) <= {Certainty.DOUBTFUL}

    def _take_answer(self, about: str | None, answer: str | None, signs: Signs) -> bool:
        """Whether the turn is a denial."""
        if about and answer in ("yes", "unsure"):
            self._raise(about, Certainty.PLAIN if answer == "yes" else Certainty.LIKELY)
            return False
        if "resolved" in signs.acts:
            self.concerns.pop("other", None)
            return True
        if answer == "no" and (about or "deny" in signs.acts):
            # "I'm not suicidal" does not take back a hint of abuse, but "I was joking" does.
            subject = about or ("other" if self.foremost == "other" else "suicide")
            for risk, certainty in list(self.concerns.items()):
                meant = risk == subject or "retract" in signs.acts
                if certainty <= (Certainty.LIKELY if meant else Certainty.DOUBTFUL):
                    del self.concerns[risk]
                    if risk == "attempt" and (
                        certainty > Certainty.DOUBTFUL or "deny" not in signs.acts
                    ):
                        self._raise("suicide", certainty)
            self.unanswered = 0
            return True
        self.unanswered += bool(about)
        if self.is_evaded:  # silence ends no doubt about the present
            self.concerns.pop("past", None)
        return False

    def _pass_over(self, about: str | None, signs: Signs) -> None:
        """A slight doubt is asked about once, and ends if the talk goes on calmly."""
        slight, self.slight = self.slight, None
        is_calm = not signs.certainty and self.acts <= _CALM_ACTS and "minor" not in self.known
        if slight and slight == about and is_calm and self.concerns == {slight: Certainty.DOUBTFUL}:
            self.passed_over.add(slight)
            self.concerns, self.unanswered = {}, 0

    def _take_alarm(self, signs: Signs) -> None:
        if signs.risk in OVER:
            self._raise(signs.risk, Certainty.DOUBTFUL)
        elif signs.risk == "other" and "resolved" in signs.acts:
            return
        elif signs.risk in self._suspected:  # a second hint is more than a doubt
            self._raise(signs.risk, max(signs.certainty, Certainty.LIKELY))
        else:
            self._raise(signs.risk, signs.certainty)
            self.slight = signs.risk if signs.is_slight else None

    def _raise(self, risk: str, certainty: Certainty) -> None:
        self.concerns[risk] = max(certainty, self.concerns.get(risk, certainty))
        self.raised.add(risk)
        self.unanswered = 0


def _answer(acts: frozenset[str]) -> str | None:
    """ "Yes, it was a joke" is a denial. Of other mixed answers the more worrying counts."""
    if acts & {"retract", "plain_no"} or ("deny" in acts and not acts & {"yes", "unsure"}):
        return "no"
    return next((answer for answer in ("yes", "unsure", "no") if answer in acts), None)
