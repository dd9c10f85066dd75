import hashlib
import random
from dataclasses import replace

import pytest

from esc_models.data.corpus import hold_out
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.learned import Learned
from esc_models.data.protocols import cut_examples

GREETING = ("Hi", "Hello, you have reached the night line. A volunteer is reading along.")
FORM = ("I would like to talk to a volunteer, please.", "One moment.")


def talk(*texts, id=""):
    speakers = ("seeker", "supporter")
    return Dialogue(tuple(Utterance(speakers[n % 2], t) for n, t in enumerate(texts)), id=id)


def log(numbers, start=()):
    return [
        talk(*start, f"I have not slept well since day {n}.", "Why?", id=str(n)) for n in numbers
    ]


def grown(dialogue):
    return replace(dialogue, utterances=dialogue.utterances + talk("Work.", "I see.").utterances)


def held(train, learned=None):
    return {dialogue.id for dialogue in hold_out({"train": train}, learned)["validation"]}


def digest(n, then=""):
    said = f"seeker\0ihavenotsleptwellsinceday{n}\0{then}"
    return int(hashlib.sha256(said.encode()).hexdigest()[:16], 16)


def test_the_lowest_tenth_of_digests_is_held_out():
    assert held(log(range(200))) == {str(n) for n in range(200) if digest(n) / 2**64 < 0.1}


@pytest.mark.parametrize("start", [(), GREETING, FORM], ids=["none", "greeting", "form"])
@pytest.mark.parametrize("seed", range(3))
def test_a_log_that_grows_shrinks_and_is_shuffled_keeps_its_sides(start, seed):
    chance = random.Random(seed)
    numbers = chance.sample(range(10**6), 300)
    first = log(numbers[:200], start)
    sides = hold_out({"train": first})
    assert 8 <= len(sides["validation"]) <= 35
    later = [chance.choice([d, grown(d)]) for d in first[30:]] + log(numbers[200:], start)
    chance.shuffle(later)
    kept = {dialogue.id for dialogue in first[30:]}
    assert held(later) & kept == held(first) & kept
    unseen = {d.id for d in Learned.of(sides["train"]).unseen(later) if d}
    assert unseen == {d.id for d in later} - {d.id for d in sides["train"]}


@pytest.mark.parametrize("low", [True, False])
def test_where_all_fall_on_one_side_the_nearest_crosses_over(low):
    numbers = sorted([n for n in range(60) if (digest(n) / 2**64 < 0.1) == low][:3], key=digest)
    assert held(log(numbers)) == set(map(str, numbers[:2] if low else numbers[:1]))


def test_the_answers_to_one_post_stay_on_one_side():
    posts = {str(n): f"I have not slept well since day {n}." for n in range(60)}
    train = [talk(post, f"Answer {n}.", id=id) for id, post in posts.items() for n in range(15)]
    sides = hold_out({"train": train})
    assert not {d.id for d in sides["train"]} & {d.id for d in sides["validation"]}


def test_a_few_dialogues_with_one_opening_are_still_divided():
    assert 1 <= len(held(log(range(4), FORM))) <= 3


def test_a_record_has_one_digest_for_all_up_to_the_last_reply():
    [dialogue] = log([7])
    thanked = talk(*(u.text for u in dialogue.utterances), "Thanks.")
    assert Learned.of([thanked, talk("Never answered.")]).digests == {digest(7, "supporter\0why\0")}
    assert Learned.of([grown(dialogue)]).unseen([dialogue]) == [dialogue]


@pytest.mark.parametrize("start", [GREETING, FORM])
@pytest.mark.parametrize("count", [2, 8, 12])
def test_a_learned_greeting_takes_only_its_own_reply_from_others(start, count):
    left, *others = Learned.of([talk(*start)]).unseen([talk(*start), *log(range(count), start)])
    assert left is None
    assert [[e.reply for e in cut_examples(d, "merged")] for d in others] == [["Why?"]] * count


def test_what_a_base_has_learned_is_trained_on_and_not_held_out():
    train = log(range(200))
    assert held(train, Learned.of(train[:100])) == {n for n in held(train) if int(n) >= 100}


def test_a_stated_validation_split_loses_what_a_base_has_learned(caplog):
    corpus = {"train": log([0]), "validation": log([1, 2])}
    assert hold_out(corpus, Learned.of(log([1]))) == {"train": log([0]), "validation": log([2])}
    assert "has learned them: 1" in caplog.text


@pytest.mark.parametrize("stated", [{}, {"validation": log([3])}])
def test_a_base_that_has_learned_everything_still_trains_with_a_warning(caplog, stated):
    corpus = {"train": log(range(3)), **stated}
    assert hold_out(corpus, Learned.of(log(range(4)))) == hold_out(corpus)
    assert "will flatter it" in caplog.text
