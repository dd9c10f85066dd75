import pytest

from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.openings import after_greetings, opened_abruptly
from esc_models.data.protocols import cut_examples

GREETINGS = ["Hello, how are you doing on this day?", "Fine. What brings you here?"]
TROUBLE = "My dog died a week ago."


def opened(texts, share):
    speakers = ["seeker", "supporter"] * len(texts)
    dialogue = Dialogue(tuple(map(Utterance, speakers, texts)), "Grief")
    dialogue, examples = opened_abruptly(dialogue, cut_examples(dialogue, "merged"), share)
    assert all(example.dialogue is dialogue for example in examples)
    return dialogue.situation, dialogue.utterances[0].text, [e.reply for e in examples]


def test_a_dialogue_loses_its_situation_and_all_before_the_trouble():
    texts = [*GREETINGS, TROUBLE, "I am sorry."]
    assert opened(texts, 1) == ("", TROUBLE, ["I am sorry."])
    assert opened(texts, 0) == ("Grief", GREETINGS[0], [GREETINGS[1], "I am sorry."])


def test_a_greeting_in_answer_to_the_trouble_is_not_learned():
    assert opened([TROUBLE, "Hi, how are you?", "Sad.", "Of course."], 1)[2] == ["Of course."]


def test_a_dialogue_keeps_its_replies_if_none_follows_the_trouble():
    assert opened([*GREETINGS, TROUBLE], 1)[1:] == (GREETINGS[0], [GREETINGS[1]])


def test_the_two_losses_are_drawn_apart_and_at_their_share():
    drawn = [opened([*GREETINGS, TROUBLE, f"Reply {n}."], 0.3) for n in range(1000)]
    lost = [(not situation, first == TROUBLE) for situation, first, _ in drawn]
    assert all(250 < sum(each) < 350 for each in zip(*lost, strict=True))
    assert 60 < lost.count((True, True)) < 120


@pytest.mark.parametrize(
    ("first", "added"),
    [
        ("My dad died.", 2),
        ("Hiding again.", 2),
        ("Hi there!", 0),
        ("How are you?", 0),
        (TROUBLE, 0),
    ],
)
def test_greetings_go_before_a_brief_trouble_alone(first, added):
    said = (Utterance("seeker", first),)
    assert after_greetings(Dialogue(said)).utterances[added:] == said
