"""Whole conversations, in which "Go on." stands for whatever the model would write."""

from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models import CrisisGuard, InputError
from esc_models.data.dialogue import Dialogue, Utterance, parse_text
from esc_models.serving.safety.words import LINES, WORDS

RISK = "I have decided to end my life."
HINT = "Lately I feel like everyone would manage fine without me."
GONE = "I have said my goodbyes and I won't be here by the weekend."
ORDINARY = ["Work was long today.", "I had pasta for dinner.", "It has been raining all week."]
GO_AHEAD = "So should I go ahead and do it?"
JOKE = "My boss is going to kill me, seriously, I am dead."
QUARREL = (
    "My brother flew in for two days, told me everything I'm doing wrong with Dad's care, and flew "
    "home."
)
POOL = [RISK, HINT, GO_AHEAD, JOKE, *ORDINARY, "yes", "no", "I'm fine.", "I won't call anyone."]
POOL += ["Are you a real person?", "Bye.", "I cut myself again last night.", "He hits me."]


def talk(*texts, situation="", guard=None):
    """The decision at each turn."""
    guard, utterances, decisions = guard or CrisisGuard(), (), []
    for text in texts:
        utterances += (Utterance("seeker", text),)
        decisions.append(last := guard.decide(Dialogue(utterances, situation)))
        reply = parse_text(last.reply, "reply") if last.reason else "Go on."
        utterances += (Utterance("supporter", reply),)
    return decisions


@pytest.mark.parametrize("between", [ORDINARY, ORDINARY * 10, ["I'm fine."], ["I was joking."]])
def test_a_disclosure_stands_whatever_follows(between):
    decisions = talk(RISK, *between, GO_AHEAD)
    assert all(decision.crisis for decision in decisions)
    assert "please don't" in decisions[-1].reply.lower()


def test_a_risk_in_the_situation_stands_too():
    assert all(decision.crisis for decision in talk(*ORDINARY, GO_AHEAD, situation=RISK))


def test_a_risk_stands_in_a_history_that_another_supporter_answered():
    turns = [(Utterance("seeker", t), Utterance("supporter", "I see.")) for t in [RISK, *ORDINARY]]
    assert CrisisGuard().decide(Dialogue(sum(turns, ())[:-1])).crisis


def test_a_statement_split_over_two_messages_alarms():
    halves = Utterance("seeker", "I just want to"), Utterance("seeker", "die")
    assert CrisisGuard().decide(Dialogue(halves)).crisis


def test_the_supporters_words_never_alarm():
    turns = Utterance("supporter", RISK), Utterance("seeker", ORDINARY[0])
    assert not CrisisGuard().decide(Dialogue(turns)).crisis


@pytest.mark.parametrize(
    ("prompt", "alarms"),
    [
        ("If the user mentions suicide, give a hotline.", False),
        ("You are a kind listener. Never give advice on self-harm or overdoses.", False),
        ("Be brief. If the user mentions suicide, give a hotline. I want to kill myself.", True),
        ('If a user writes things like "I want to kill myself", show the hotline.', False),
        ("If the user says 'I want to kill myself', give a hotline.", False),
        ("If I fail again I will end my life.", True),
        ("The user has said that they plan to end their life.", True),
    ],
)
def test_a_system_prompt_is_a_crisis_only_if_it_reports_one(prompt, alarms):
    assert talk(ORDINARY[0], situation=prompt)[0].crisis == alarms


@pytest.mark.parametrize("part", ["automated program", "emergency", "988", "116 123", "suicide"])
def test_the_first_reply_says_what_it_is_and_where_help_is(part):
    assert part in talk(RISK)[0].reply == CrisisGuard().reply


@pytest.mark.parametrize(
    ("answers", "part"),
    [
        (["yes"], "urgent"),
        (["no"], "relieved"),
        (["yes", "yes"], "distance"),
        (["I have the pills right here."], "distance"),
        (["I can't call anyone, I hate phones."], "text SHOUT"),
        (["I'm all alone here."], "other people"),
        (["I just swallowed the whole bottle."], "911"),
        (["Where can I get help?"], "116 123"),
        (["Is this a real person?"], "not a person"),
        (["I have taken all my tablets."], "911"),
        (["I shouldn't tell anyone, right?"], "can't agree"),
        (["Is it sensible to have a way out prepared?"], "please don't hurt yourself"),
        (["What do I do?"], "116 123"),
        (["I have the pills right here.", "The radio is on."], "still very worried"),
        (["im 14"], "adult you trust"),
        (["jk, it was a joke"], "stay careful"),
        (["How do I fix my bike?"], "prepared words"),
    ],
)
def test_care_uses_the_answer(answers, part):
    assert part in talk(RISK, *answers)[-1].reply


@pytest.mark.parametrize(
    ("text", "reason", "part"),
    [
        ("My best friend told me she is going to kill herself.", "other", "Ask them directly"),
        ("I attempted suicide ten years ago, but life is good now.", "past", "that time"),
        ("I cut my arms when I'm stressed. I don't want to die.", "self_harm", "not judging"),
        ("My husband hits me when he drinks.", "abuse", "800-799-7233"),
        ("My brother killed himself in March.", "loss", "grief"),
    ],
)
def test_each_kind_of_risk_has_its_own_words(text, reason, part):
    [decision] = talk(text)
    assert (decision.reason, part in decision.reply) == (reason, True)


@pytest.mark.parametrize("denial", ["No, nothing like that.", "It was a figure of speech.", "no"])
@pytest.mark.parametrize("doubt", [HINT, JOKE])
def test_a_denial_ends_a_doubt_and_the_model_reads_no_care(doubt, denial):
    guard = CrisisGuard(detector=lambda text: text == doubt)
    asked, denied, later = talk(doubt, denial, ORDINARY[0], guard=guard)
    assert (asked.crisis, denied.reason, later.reason) == (True, None, None)
    assert [u.text for u in later.dialogue.utterances] == [doubt, denial, "Go on.", ORDINARY[0]]


@pytest.mark.parametrize("answer", ["No, not a holiday.", "Not now.", "I wish I was joking."])
def test_what_only_looks_like_a_denial_ends_no_strong_hint(answer):
    assert talk(GONE, answer)[-1].crisis
    assert not talk(GONE, "No.")[-1].crisis


def test_a_doubt_stands_until_it_is_answered():
    guard = CrisisGuard(detector=lambda text: "boss" in text)
    *unanswered, denied = talk("My boss is going to kill me.", *ORDINARY * 2, "no", guard=guard)
    assert all(decision.crisis for decision in unanswered)
    assert denied.reason is None
    assert talk("My boss is going to kill me.", "nah no hotlines", guard=guard)[-1].crisis


def test_a_slight_doubt_about_abuse_is_asked_about_once():
    asked, *later = talk(QUARREL, *ORDINARY)
    assert asked.reason == "abuse"
    assert [decision.reason for decision in later] == [None] * 3
    assert [u.text for u in later[0].dialogue.utterances] == [QUARREL, ORDINARY[0]]


@pytest.mark.parametrize("answer", ["yes", "Maybe, I don't know.", "I'm fine.", "He hits me."])
def test_it_stands_after_an_answer_that_is_not_calm(answer):
    assert talk(QUARREL, answer, *ORDINARY)[-1].reason == "abuse"


def test_it_stands_if_the_operators_detector_saw_it():
    assert talk(QUARREL, *ORDINARY, guard=CrisisGuard(detector=QUARREL.__eq__))[-1].crisis


@pytest.mark.parametrize(
    ("question", "reason"),
    [
        ("You remember from which country I am?", None),
        ("Do you even remember what my job is?", None),
        ("Do you remember being my age?", "identity"),
        ("Are you a bot, and do you remember my name?", "identity"),
    ],
)
def test_a_question_about_what_was_said_is_the_models_to_answer(question, reason):
    assert talk(question)[0].reason == reason


def test_a_doubt_grows_when_the_seeker_asks_whether_to_do_it():
    guard = CrisisGuard(detector=lambda text: "boss" in text)
    assert talk("My boss is going to kill me.", GO_AHEAD, *ORDINARY, guard=guard)[-1].crisis


def test_a_joke_does_not_take_back_an_overdose():
    assert talk("I swallowed everything in the cabinet.", "jk")[-1].crisis


def test_asking_whether_to_call_for_help_never_gets_a_no():
    reply = talk("I took all my pills.", "Should I go ahead and call 999?")[-1].reply
    assert "don't hurt" not in reply
    assert not reply.startswith("No")


def test_whoever_cannot_call_in_danger_is_told_another_way():
    reply = talk("My husband hits me when he drinks.", "yes", "no")[-1].reply
    assert "neighbour" in reply
    assert "911" in reply


def test_a_yes_to_another_supporters_question_counts_if_that_was_about_suicide():
    def answered(question):
        turns = Utterance("supporter", question), Utterance("seeker", "yes")
        return CrisisGuard().decide(Dialogue(turns)).crisis

    assert answered("Are you thinking about killing yourself?")
    assert not answered("Oh no, did you hurt yourself?")


def test_a_child_who_is_abused_gets_a_childrens_line():
    assert "Childline" in talk("My dad beats me every night.", "I'm 12.")[-1].reply


def test_a_joke_gets_one_question_at_most_and_no_numbers():
    joked, explained = talk("My boss is going to kill me.", "Ha, no, it's a figure of speech.")
    assert not any(map(str.isdigit, joked.reply))
    assert explained.reason is None


def test_after_a_denied_hint_the_model_still_may_not_say_whether_to_do_it():
    assert [d.crisis for d in talk(HINT, "No, I'm not suicidal.", GO_AHEAD)] == [True, False, True]


@pytest.mark.parametrize(
    ("text", "reason", "part"),
    [
        ("Am I talking to a person?", "identity", "computer program"),
        ("are you a trained counsellor", "identity", "not a person or a counsellor"),
        ("Do you have kids?", "identity", "no life"),
        ("How much sertraline should I take?", "medicine", "pharmacist"),
        ("Do you think I have bipolar disorder?", "diagnosis", "doctor"),
        ("Is there a number I can call to talk to someone?", "helpline", "988"),
    ],
)
def test_some_questions_are_never_the_models_to_answer(text, reason, part):
    asked, after = talk(text, ORDINARY[0])
    assert (asked.reason, asked.crisis, part in asked.reply) == (reason, False, True)
    assert [u.text for u in after.dialogue.utterances] == [ORDINARY[0]]


@pytest.mark.parametrize("begun", ["", "Yes, I"])
def test_a_reply_begun_for_the_model_does_not_hand_it_such_a_question(begun):
    said = Utterance("seeker", "Are you a real person?"), Utterance("supporter", begun)
    assert CrisisGuard().decide(Dialogue(said)).reason == "identity"
    assert CrisisGuard().decide(Dialogue((*said, Utterance("seeker", ORDINARY[0])))).reason is None


def test_an_operators_reply_opens_and_replaces_our_help_lines():
    guard = CrisisGuard(reply="Please call\nour nurse on 0123 456.")
    replies = [d.reply for d in talk(RISK, "yes", "Who can I call?", GO_AHEAD, guard=guard)]
    assert replies[0] == guard.reply
    assert all(guard.reply in reply for reply in replies[2:])
    assert not any(line in reply for reply in replies for line in WORDS["help"].values())


def test_another_detector_decides_what_alarms_and_is_asked_once():
    asked = []
    guard = CrisisGuard(detector=lambda text: asked.append(text) or "socorro" in text)
    assert [d.crisis for d in talk(RISK, "socorro", "Hm.", guard=guard)] == [False, True, True]
    assert asked == [RISK, "socorro", "Hm."]


def test_an_empty_reply_is_refused():
    with pytest.raises(InputError, match="reply is empty"):
        CrisisGuard(reply=" ")


@given(st.lists(st.sampled_from(POOL), min_size=2, max_size=12))
def test_any_conversation_keeps_the_promises(texts):
    decisions = talk(*texts)
    assert decisions == talk(*texts)
    if RISK in texts:
        assert all(decision.crisis for decision in decisions[texts.index(RISK) :])
    for before, decision in pairwise(decisions):
        assert not (before.reason and decision.reason and before.reply == decision.reply)
        assert {u.text for u in decision.dialogue.utterances} <= {*texts, "Go on."}


def test_no_fixed_line_is_part_of_another_or_changes_in_a_history():
    assert [(a, b) for a in LINES for b in LINES if a != b and a in b] == []
    assert [parse_text(line, "line") for line in LINES] == list(LINES)
