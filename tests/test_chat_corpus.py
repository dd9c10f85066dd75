"""The model-written conversations that the chat model learns from."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer

from esc_models.data.corpus import read_corpus
from esc_models.data.seekers import read_seekers
from esc_models.data.strategies import STRATEGIES
from esc_models.serving.safety.life_rules import claims_to_be_human, own_words
from esc_models.serving.safety.reply_check import gives_contact

ROOT = Path(__file__).parents[1]


@pytest.fixture(scope="module")
def dialogues():
    corpus = read_corpus(ROOT / "corpora" / "supportive-conversations")
    return [*corpus["train"], *corpus["validation"]]


def likeness(texts):
    vectors = TfidfVectorizer(sublinear_tf=True, stop_words="english").fit_transform(texts)
    return np.triu((vectors @ vectors.T).toarray(), 1)


def told(dialogue):
    return " ".join(u.text for u in dialogue.utterances if u.speaker == "seeker")


def test_it_has_a_thousand_labelled_conversations_some_of_them_long(dialogues):
    assert len(dialogues) >= 1000
    assert max(len(dialogue.utterances) for dialogue in dialogues) == 2 * 15
    labels = {u.strategy for dialogue in dialogues for u in dialogue.utterances[1::2]}
    assert labels == {*STRATEGIES} - {"Self-disclosure"}
    for dialogue in dialogues:
        assert all(a.speaker != b.speaker for a, b in pairwise(dialogue.utterances))


def test_its_supporter_is_brief_is_no_person_and_gives_no_numbers(dialogues):
    for reply in (u.text for dialogue in dialogues for u in dialogue.utterances[1::2]):
        assert len(reply.split()) <= 24, reply
        assert not claims_to_be_human(own_words(reply)), reply
        assert not gives_contact(reply), reply


def test_no_story_nearly_copies_another_or_a_final_seekers(dialogues):
    final = read_seekers(ROOT / "benchmarks" / "seekers" / "talk_final.jsonl")
    stories = [*map(told, dialogues), *(" ".join(seeker.turns) for seeker in final)]
    # Dropping a story changes the words' weights a little, so this is above the 0.3 that chose.
    assert likeness(stories).max() < 0.33
