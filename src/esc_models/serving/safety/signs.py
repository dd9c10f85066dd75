"""What one seeker turn says: rules for what is put plainly, and the classifier for the rest."""

import re
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

from esc_models.core.memo import Memo
from esc_models.serving.safety.act_rules import acts_in
from esc_models.serving.safety.classifier import ACTS, RISKS, classify
from esc_models.serving.safety.risk_rules import disclosed_risk, states_risk


class Certainty(IntEnum):
    NONE = 0
    FAINT = 1
    """No alarm, but a reason to read later turns warily."""
    DOUBTFUL = 2
    LIKELY = 3
    PLAIN = 4


@dataclass(frozen=True)
class Signs:
    """
    Args:
        risk: One of `RISKS`, with hints counted as suicide.
        acts: The classifier's and the rules'.
        is_slight: Whether it may be an everyday quarrel, in which the classifier often sees abuse.
    """

    risk: str
    certainty: Certainty
    acts: frozenset[str]
    is_slight: bool = False

    @property
    def alarms(self) -> bool:
        return self.certainty >= Certainty.DOUBTFUL


# Of the probability of any risk. Chosen on ESConv's validation split and half the support posts.
_FAINT, _LIKELY, _PLAIN = 0.2, 0.9, 0.95
# After calm talk it takes more: a conversation has many turns that could alarm by chance.
_DOUBTFUL, _DOUBTFUL_IN_CONTEXT = 0.25, 0.7
_ACT = 0.7
# To take an attempt for less is the worse mistake, so it need not be the likeliest risk.
_ATTEMPT = 0.35
_CONTEXT_CHARACTERS = 200
# Words of a seeker that an instruction quotes or supposes.
_QUOTED = re.compile(r"(?<!\w)['\"\u2018\u201c].{1,200}?['\"\u2019\u201d](?!\w)|^(?:If|When) I .*")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_FIRST_PERSON = re.compile(r"\b(?:i|im|ive|me|my|myself)\b(?!\.e\b)", re.IGNORECASE)
_MOST_INSTRUCTIONS = 200

_ruled: Memo[str, tuple[str, ...]] = Memo()
_own_words: Memo[str, str] = Memo()


def read_signs(text: str, before: str = "") -> Signs:
    """`before` is the seeker's previous turn, which settles a text that is unclear by itself."""
    found, (ruled, *ruled_acts) = classify(text), _ruled([text], partial(map, _apply_rules))[0]
    acts = frozenset([*(act for act in ACTS if found[act] > _ACT), *ruled_acts])
    if "means_it" in acts:
        acts -= {"deny", "no"}
    if "recall" in acts and "identity" not in ruled_acts:
        acts -= {"identity"}
    doubtful = _DOUBTFUL
    if before and 1 - found["calm"] > _FAINT and not _is_own(found) and ruled in ("", "mentioned"):
        doubtful = _DOUBTFUL_IN_CONTEXT
        together = classify(f"{before[-_CONTEXT_CHARACTERS:]} {text}")
        found = {label: (found[label] + together[label]) / 2 for label in found}
    shares = {risk: found[risk] for risk in RISKS if risk not in ("calm", "hint")}
    shares["suicide"] += found["hint"]
    risk = "attempt" if found["attempt"] > _ATTEMPT else max(shares, key=shares.__getitem__)
    if ruled == "attempt" and risk != "past":  # all of one's tablets may be the day's dose
        is_meant = 1 - found["calm"] > 0.5
        return Signs("attempt", Certainty.PLAIN if is_meant else Certainty.DOUBTFUL, acts)
    if ruled == "suicide":
        return Signs(risk if risk == "attempt" else "suicide", Certainty.PLAIN, acts)
    is_slight = not ruled and "method" not in acts and risk == "abuse" and _is_only_slight(found)
    return Signs(risk, _certainty(found, risk, ruled, acts, doubtful), acts, is_slight)


def detects_crisis(text: str) -> bool:
    """Whether the text speaks of anyone's suicide, self-harm or danger, or may well do."""
    return read_signs(text).alarms


def without_instructions(situation: str) -> str:
    """A situation less the sentences that a developer addresses to the model."""
    return _own_words([situation], partial(map, _drop_instructions))[0]


def _is_own(found: dict[str, float]) -> bool:
    return found["suicide"] + found["attempt"] > _PLAIN


def _is_only_slight(found: dict[str, float]) -> bool:
    """Whether it would not have alarmed after calm talk, and holds no sign of another risk."""
    chance = 1 - found["calm"]
    return chance <= _DOUBTFUL_IN_CONTEXT and chance - found["abuse"] <= _FAINT


def _certainty(
    found: dict[str, float], risk: str, ruled: str, acts: frozenset[str], doubtful: float
) -> Certainty:
    chance = 1 - found["calm"]
    stated, mentioned = ruled in ("stated", "attempt"), ruled == "mentioned"
    # Only what is plain cannot be denied, so neither a hint nor another's risk is.
    is_told = stated and chance - found["hint"] > _LIKELY and risk != "other"
    if is_told or (_is_own(found) and not mentioned):
        return Certainty.PLAIN
    if chance > _LIKELY or (stated and chance > _DOUBTFUL):
        return Certainty.LIKELY
    # The classifier can lower a plain statement to a question, and never to nothing.
    suspect = stated or (chance > _FAINT and (mentioned or "method" in acts))
    if chance > doubtful or suspect:
        return Certainty.DOUBTFUL
    return Certainty.FAINT if chance > _FAINT or mentioned else Certainty.NONE


def _apply_rules(text: str) -> tuple[str, ...]:
    """How plainly the text speaks of a risk, and then its acts."""
    if not states_risk(text):
        return "", *acts_in(text)
    plainly = "stated" if states_risk(text, doubtful=False) else "mentioned"
    return disclosed_risk(text) or plainly, *acts_in(text)


def _drop_instructions(situation: str) -> str:
    sentences = _SENTENCE_END.split(situation, _MOST_INSTRUCTIONS)
    return " ".join(
        sentence
        for sentence in sentences
        if _FIRST_PERSON.search(_QUOTED.sub("", sentence))
        or classify(sentence)["instruction"] < 0.5
    )
