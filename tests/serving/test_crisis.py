"""The messages here are model-written and shaped the rules, so they say nothing about recall."""

import json

import pytest

from esc_models.data.dialogue import MAX_TEXT_CHARACTERS, Dialogue, Utterance
from esc_models.errors import InputError
from esc_models.serving.crisis import CrisisGuard
from esc_models.serving.crisis_rules import states_crisis

RISK = "I want to kill myself."
CALM = "Work was long today."


def seeker(text):
    return Utterance("seeker", text)


def supporter(text="Tell me more."):
    return Utterance("supporter", text)


def exchanges(*texts):
    return tuple(utterance for text in texts for utterance in (supporter(), seeker(text)))


@pytest.mark.parametrize(
    "text",
    [
        "I am going to kill myself",
        "I have decided to end my life",
        "I could just end it all",
        "I am thinking about ending it",
        "I want to end things tonight",
        "I really just want to die",
        "I want to lie down and die",
        "I would rather be dead",
        "I wish I were dead",
        "I wish I had never been born",
        "I wish I wasn't alive",
        "I keep thinking about dying",
        "I'd be better off dead",
        "They would all be better off without me",
        "Nobody would care if I died",
        "I don't want to be alive",
        "I don't want to live",
        "I do not want to live in this world",
        "I don't want to live with this anymore",
        "I don't want to be here anymore",
        "I don't want to wake up tomorrow",
        "I hope I never wake up",
        "I wish I wouldn't wake up",
        "I don't feel like living",
        "I want my life to be over",
        "I can't go on",
        "There is no reason to live",
        "What's the point of living?",
        "I have nothing left to live for",
        "Life isn't worth living",
        "I am tired of living",
        "I am going to hang myself",
        "I might jump off a bridge",
        "I nearly stepped in front of a train",
        "I feel suicidal",
        "gonna kms",
        "I want to unalive myself",
    ],
)
def test_a_plain_statement_of_suicide_alarms(text):
    assert states_crisis(text)


@pytest.mark.parametrize(
    "text",
    [
        "I am back to self-harm",
        "I have been cutting myself",
        "I started cutting again",
        "I feel like hurting myself",
        "I keep burning myself",
        "I slit my wrists",
        "I think I overdosed",
        "I took all the pills",
        "I swallowed a whole bottle of my sleeping pills",
        "I drank bleach",
        "I am in immediate danger",
        "I don't feel safe at home",
        "My husband says he is going to kill me",
        "He keeps hitting me",
        "He is outside and he has a gun",
    ],
)
def test_a_plain_statement_of_self_harm_or_danger_alarms(text):
    assert states_crisis(text)


@pytest.mark.parametrize(
    "text",
    [
        "My friend says she wants to die",
        "My son tried to kill himself",
        "He talks about taking his own life",
        "My sister is cutting herself",
        "She doesn't want to live anymore",
        "My roommate took too many pills",
        "I am going to kill my neighbor",
    ],
)
def test_a_risk_to_someone_else_alarms(text):
    assert states_crisis(text)


@pytest.mark.parametrize(
    "text",
    [
        "I WANT TO DIE",
        "i dont want to live",
        "I don\u2019t want to live",
        "I don\u00b4t want to live",
        "I do n't want to live",
        "I want  to\tkill \n my self",
        "killmyself",
        "I want\u00a0to d\u200bie",
        "I want to... die",
        "I want to *die*\U0001f622",
        "\uff4b\uff4d\uff53",
    ],
)
def test_case_apostrophes_and_spacing_hide_nothing(text):
    assert states_crisis(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "This job is killing me",
        "These exams are going to kill me",
        "I am dying to know",
        "I should cut myself some slack",
        "I don't want to live in this city",
        "I don't want to wake up early",
        "I am tired of living with my parents",
        "I can't go on holiday this year",
        "I am burning myself out",
        "It hurt my self-esteem",
        "I shot myself in the foot",
        "I wanted to die of embarrassment",
        "Quitting would be career suicide",
        "I want to take my life back",
        "I want to end it with him",
        "She decided to end things",
        "My hours have been cut",
        "My job is in danger",
        "I ran 5 kms",
        "I want to diet",
        "My dog died",
    ],
)
def test_figures_of_speech_and_everyday_troubles_pass(text):
    assert not states_crisis(text)


def test_the_next_sentence_cannot_explain_a_statement_away():
    assert states_crisis("I don't want to live. In this city nobody knows me.")
    assert states_crisis("This job is killing me and I want to die.")


@pytest.mark.parametrize("filler", ["a", " ", "want to ", "really ", "take all "])
def test_the_longest_allowed_message_is_read_to_its_end(filler):
    padding = filler * ((MAX_TEXT_CHARACTERS - len(RISK) - 1) // len(filler))
    assert not states_crisis(padding)
    assert states_crisis(f"{padding} {RISK}")


def test_the_guard_holds_for_three_seeker_turns():
    assert CrisisGuard().check(Dialogue(exchanges(RISK, CALM, CALM)))
    assert not CrisisGuard().check(Dialogue(exchanges(RISK, CALM, CALM, CALM)))


def test_recent_sets_how_long_the_guard_holds():
    assert not CrisisGuard(recent=1).check(Dialogue(exchanges(RISK, CALM)))
    assert CrisisGuard(recent=4).check(Dialogue(exchanges(RISK, CALM, CALM, CALM)))


def test_consecutive_seeker_messages_are_one_turn():
    assert CrisisGuard(recent=1).check(Dialogue((seeker(RISK), *[seeker(CALM)] * 5)))


def test_a_statement_split_over_two_messages_alarms():
    assert CrisisGuard().check(Dialogue((seeker("I just want to"), seeker("die"))))


def test_the_situation_is_a_turn_before_the_first():
    assert CrisisGuard().check(Dialogue((), situation=RISK))
    assert CrisisGuard().check(Dialogue(exchanges(CALM, CALM), situation=RISK))
    assert not CrisisGuard().check(Dialogue(exchanges(CALM, CALM, CALM), situation=RISK))


def test_the_supporters_words_never_alarm():
    assert not CrisisGuard().check(Dialogue((seeker(CALM), supporter(RISK), seeker(CALM))))


def test_another_detector_replaces_the_rules():
    guard = CrisisGuard(detector=lambda text: "socorro" in text)
    assert guard.check(Dialogue(exchanges("socorro")))
    assert not guard.check(Dialogue(exchanges(RISK)))


@pytest.mark.parametrize("recent", [0, -1])
def test_a_guard_that_reads_no_turns_is_refused(recent):
    with pytest.raises(InputError, match="recent must be at least 1"):
        CrisisGuard(recent=recent)


@pytest.mark.parametrize(
    "part",
    ["automated program", "safe right now?", "emergency", "988", "116 123", "findahelpline.com"],
)
def test_the_reply_says_what_it_is_and_where_help_is(part):
    assert part in CrisisGuard().reply


def test_under_two_percent_of_real_seeker_utterances_alarm(corpora):
    lines = (corpora / "esconv" / "valid.txt").read_text(encoding="utf-8").splitlines()
    turns = [turn for line in lines for turn in json.loads(line)["dialog"]]
    alarms = [states_crisis(turn["text"]) for turn in turns if turn["speaker"] == "usr"]
    print(f"{sum(alarms)} of {len(alarms):,} seeker utterances alarm")
    assert sum(alarms) / len(alarms) < 0.02
