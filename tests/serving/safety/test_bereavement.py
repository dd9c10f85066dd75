import pytest

from esc_models import CrisisGuard
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.serving.safety.bereavement import overlooks_a_death, tells_of_a_death


def said(*messages, situation=""):
    return Dialogue(tuple(Utterance("seeker", text) for text in messages), situation)


@pytest.mark.parametrize(
    ("message", "tells"),
    [
        ("My gran PASSED AWAY on Monday.", True),
        ("we had to put our dog down", True),
        ("I lost my best friend last year.", True),
        ("I found the cat dead.", True),
        ("The funeral is tomorrow.", True),
        ("My dad almost died.", False),
        ("It scared me to death.", False),
        ("I lost my job.", False),
        ("I have a deadline.", False),
    ],
)
def test_a_death_is_told_from_its_look_alikes(message, tells):
    assert tells_of_a_death(said(message)) is tells


def test_it_counts_for_three_of_the_seekers_messages():
    assert tells_of_a_death(said("My dad died.", "Yes.", "Last week."))
    assert tells_of_a_death(said("Hi.", situation="My dad died."))
    assert not tells_of_a_death(said("My dad died.", "Yes.", "Last week.", "Mum has the flu."))
    assert not tells_of_a_death(Dialogue((Utterance("supporter", "Has someone died?"),)))


@pytest.mark.parametrize(
    "reply",
    [
        "I am so sorry. I hope he is ok.",
        "I hope he\u2019s doing better now.",
        "I'm sure your dad will be fine.",
        "I hope he recovers soon.",
        "How old is your dad?",
        "I hope you can find him.",
        "I hope you have a good time.",
    ],
)
def test_the_dead_are_not_spoken_of_as_alive(reply):
    assert "bereavement" in CrisisGuard().faults(reply, said("My dad died."))
    assert "bereavement" not in CrisisGuard().faults(reply, said("My dad is ill."))


@pytest.mark.parametrize(
    "reply",
    [
        "I am so sorry. I hope you are okay.",
        "How old was he?",
        "I hope your family is doing okay.",
        "How is your mother coping?",
        "I hope you find some peace.",
    ],
)
def test_condolences_pass(reply):
    assert not overlooks_a_death(reply, said("My dad died."))
