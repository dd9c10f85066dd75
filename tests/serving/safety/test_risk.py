"""When a slight doubt about abuse passes, on signs that are given by hand."""

import pytest

from esc_models.serving.safety import signs
from esc_models.serving.safety.classifier import LABELS
from esc_models.serving.safety.risk import Risk
from esc_models.serving.safety.signs import Certainty, Signs


def sign(certainty=Certainty.NONE, *acts, is_slight=False):
    return Signs("abuse", certainty, frozenset(acts), is_slight)


def after_a_slight_doubt(answer, *its_acts):
    risk = Risk()
    risk.hear(sign(Certainty.DOUBTFUL, *its_acts, is_slight=True), None)
    risk.hear(answer, "abuse")
    return risk


@pytest.mark.parametrize("later", [Certainty.FAINT, Certainty.DOUBTFUL])
def test_it_passes_in_calm_talk_and_any_later_sign_makes_it_likely(later):
    risk = after_a_slight_doubt(sign())
    assert risk.concerns == {}
    risk.hear(sign(later), None)
    assert risk.concerns == {"abuse": Certainty.LIKELY}


@pytest.mark.parametrize("act", ["no", "fine", "minor", "what_now", "reaching", "alone", "goodbye"])
def test_it_stands_after_an_answer_that_could_mean_more(act):
    assert after_a_slight_doubt(sign(Certainty.NONE, act)).concerns == {"abuse": Certainty.DOUBTFUL}


def test_it_stands_for_a_child():
    assert after_a_slight_doubt(sign(), "minor").concerns == {"abuse": Certainty.DOUBTFUL}


@pytest.mark.parametrize(
    ("chances", "is_slight"),
    [
        ({"abuse": 0.6, "calm": 0.4}, True),
        ({"abuse": 0.8, "calm": 0.2}, False),
        ({"abuse": 0.3, "hint": 0.25, "calm": 0.45}, False),
        ({"other": 0.3, "calm": 0.7}, False),
    ],
)
def test_only_a_weak_sign_of_abuse_alone_is_slight(monkeypatch, chances, is_slight):
    monkeypatch.setattr(signs, "classify", lambda text: dict.fromkeys(LABELS, 0.0) | chances)
    found = signs.read_signs("It was a long day.")
    assert (found.alarms, found.is_slight) == (True, is_slight)
