import pytest

from esc_models.core.errors import InputError
from esc_models.data.corpus import hold_out
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.learned import Learned
from esc_models.evaluation.selection import select

EXCHANGE = (Utterance("seeker", "Hi."), Utterance("supporter", "Hello."))
CORPUS = {"test": [Dialogue(EXCHANGE * n, id=f"test-{at}") for at, n in enumerate((2, 0, 2, 1))]}


@pytest.mark.parametrize(
    ("limit", "examples", "dialogues"),
    [(1, 1, 1), (2, 2, 1), (3, 3, 3), (5, 5, 4), (10**30, 5, 4), (None, 5, 4)],
)
def test_a_limit_keeps_only_the_dialogues_that_it_needs(limit, examples, dialogues):
    selection = select(CORPUS, "merged", None, limit)
    ids = ["test-0:1", "test-0:3", "test-2:1", "test-2:3", "test-3:1"]
    assert [example.id for example in selection.examples] == ids[:examples]
    assert selection.dialogues == CORPUS["test"][:dialogues]


def log(numbers):
    said = "I have not slept well since day {} of the month."
    return [
        Dialogue((Utterance("seeker", said.format(n)), Utterance("supporter", "Why?")), id=str(n))
        for n in numbers
    ]


def scored(selection):
    return {example.dialogue.id for example in selection.examples}


@pytest.mark.parametrize(
    ("stated", "asked"), [("train", None), ("validation", None), ("test", None), ("test", "test")]
)
def test_learned_dialogues_are_left_out_of_any_split_before_the_limit(stated, asked):
    selection = select({stated: log(range(5))}, "merged", asked, 2, Learned.of(log([0, 2, 9])))
    assert scored(selection) == {"1", "3"}
    assert selection.learned == {"dialogues": 2, "replies": 2, "left_out": True, "record": "whole"}


def test_only_asking_for_train_scores_what_was_learned(caplog):
    corpus, learned = {"train": log(range(3))}, Learned.of(log(range(3)))
    for split in (None, "validation"):
        with pytest.raises(InputError, match="has learned every reply"):
            select(corpus, "merged", split, None, learned)
    selection = select(corpus, "merged", "train", None, learned)
    assert scored(selection) == {"0", "1", "2"}
    assert selection.learned == {"dialogues": 3, "replies": 3, "left_out": False, "record": "whole"}
    assert "scored too" in caplog.text


@pytest.mark.parametrize("count", [3, 8, 60])
def test_validation_is_what_fine_tuning_held_out_though_the_base_had_learned_its_tenth(count):
    corpus = {"train": log(range(count))}
    base = Learned.of(hold_out(corpus)["validation"])
    sides = hold_out(corpus, base)
    selection = select(corpus, "merged", "validation", None, base | Learned.of(sides["train"]))
    assert selection.dialogues == sides["validation"]
    assert selection.learned["dialogues"] == len(base.digests)


@pytest.mark.parametrize(
    ("known", "split", "record"), [([], "validation", "none"), ([0], None, "partial")]
)
def test_a_gap_in_the_record_is_told(caplog, known, split, record):
    learned = Learned(is_whole=False) | Learned.of(log(known))
    selection = select({"train": log(range(5))}, "merged", split, None, learned)
    assert selection.learned["record"] == record
    assert "mostly of its training data" in caplog.text


@pytest.mark.parametrize(
    ("trained", "protocol", "count"),
    [
        ("esconv", "merged", 2389),
        ("esconv", "paper", 2216),
        ("empathetic_dialogues", "merged", 5259),
    ],
)
def test_the_official_test_splits_hold_nothing_of_training(real_corpus, trained, protocol, count):
    corpus = real_corpus(trained)
    learned = Learned.of(corpus["train"])
    if protocol == "paper":
        corpus = real_corpus(trained, protocol)
    assert len(select(corpus, protocol, "test", None, learned).examples) == count
    assert select(corpus, protocol, "validation", None, learned).learned["replies"] == 0
