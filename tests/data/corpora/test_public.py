from dataclasses import replace

import pytest

from esc_models.data.corpora.public import are_public
from esc_models.data.corpora.sample import EMPATHETIC_SAMPLE, SAMPLE
from esc_models.data.corpus import open_corpus
from esc_models.data.dialogue import Dialogue, Utterance

TRAIN = open_corpus(SAMPLE, "merged")["train"]


@pytest.mark.parametrize("name", [SAMPLE, EMPATHETIC_SAMPLE])
def test_any_part_of_a_sample_is_public(name):
    for dialogues in open_corpus(name, "merged").values():
        assert are_public(dialogues), "run scripts/list_public.py"
        assert are_public(dialogues[2::-1])


@pytest.mark.parametrize(
    ("path", "protocol"),
    [
        ("esconv", "merged"),
        ("esconv/ESConv.json", "turns"),
        ("esconv", "paper"),
        ("empathetic_dialogues", "merged"),
    ],
)
def test_local_copies_of_the_real_corpora_are_public(real_corpus, path, protocol):
    for dialogues in real_corpus(path, protocol).values():
        assert are_public(dialogues), "run scripts/list_public.py"


@pytest.mark.parametrize("edit", [{"text": "Priya"}, {"strategy": "Ask Priya"}, {"target": False}])
def test_one_edited_message_makes_a_corpus_private(edit):
    *said, last = TRAIN[-1].utterances
    edited = replace(TRAIN[-1], utterances=(*said, replace(last, **edit)))
    assert not are_public([*TRAIN[:-1], edited])


def test_an_added_dialogue_or_situation_makes_a_corpus_private():
    assert not are_public([*TRAIN, Dialogue((Utterance("seeker", "Hi"),))])
    assert not are_public([replace(TRAIN[0], situation="Priya called.")])
