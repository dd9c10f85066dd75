from itertools import cycle

import pytest

from esc_models.data.corpora.sample import EMPATHETIC_SAMPLE
from esc_models.data.corpus import open_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.knowledge.vocabulary import impersonal_in, redacted, shared_terms
from esc_models.models.ectg.graph.learning import learn_graph


def said(*texts, concepts=()):
    speakers = zip(cycle(("seeker", "supporter")), texts, strict=False)
    return Dialogue(tuple(Utterance(*message, concepts=concepts) for message in speakers))


def test_a_term_needs_three_dialogues_and_copies_or_repeats_count_once():
    dialogues = [said("dog vet", "vet vet"), said("Dog, vet!", "vet vet"), said("a dog vet")]
    assert shared_terms([*dialogues, said("my dog")], lambda u: u.text.split()) == {"dog"}


@pytest.mark.parametrize("first", ["herpes", "I found out last week that it is herpes"])
def test_one_conversations_turns_count_once(first):
    texts = [first, "Oh.", "Yes.", "And?", "No.", "Well."]
    assert not shared_terms([said(*texts[:n]) for n in (2, 4, 6)], lambda u: u.text.split())


def test_the_answers_to_one_post_count_once():
    answers = [said("I found out last week what it is", f"herpes {n}") for n in range(3)]
    assert not shared_terms(answers, lambda u: u.text.split())


@pytest.mark.parametrize(
    "term", ["priya", "sarah", "john", "lisa", "london", "0161", "b12", "dr okafor", "room 4"]
)
def test_names_and_numbers_are_known_even_in_lower_case(term):
    assert not impersonal_in([said(term)])(term)


@pytest.mark.parametrize("case", [str.lower, str.upper])
def test_a_first_name_passes_only_as_an_everyday_word_or_after_articles(case):
    names = ["maria", "matt", "tony", "wei", "sally", "terry", "ken", "jack", "rob", "max"]
    words = ["will", "hope", "may", "mark"]
    is_impersonal = impersonal_in([said(case(f"i talked to {n} about it")) for n in names + words])
    assert list(filter(is_impersonal, names + words)) == words
    assert impersonal_in([said("the jack broke", "buy a jack")])("jack")
    assert not impersonal_in([said("the jack broke, so jack left and i miss jack")])("jack")


def test_capitals_tell_a_name_from_the_word_that_is_spelled_alike():
    assert impersonal_in([said("I paid the bill. Bill after bill comes.")])("bill")
    assert not impersonal_in([said("I told Bill of the bill, and Bill left.")])("bill")
    assert not impersonal_in([said("Grace left.")])("grace")
    assert all(map(impersonal_in([said("So I said. Worrying helps.")]), ["I", "worrying", "?"]))


def test_a_tokenizer_is_shown_only_shared_words():
    texts = [f"I don't call Priya on 0161 {when}." for when in ("now", "today", "again")]
    kept = redacted([said(text) for text in texts])
    assert {dialogue.utterances[0].text for dialogue in kept} == {"I don't call on ."}


def test_the_graph_has_no_name_and_no_word_of_one_dialogue():
    shared = [said(f"{whose} dog bit Priya.", "The vet, Priya?") for whose in ("My", "Our", "Her")]
    copies = [said("My abortion.", "The clinic?")] * 5
    assert learn_graph(shared + copies + [said("?", "?")] * 200, None).concepts == ["dog", "vet"]


def test_the_samples_topics_stand_in_enough_dialogues_for_its_graph():
    graph = learn_graph(open_corpus(EMPATHETIC_SAMPLE, "merged")["train"], None)
    topics = "baby car cat guilty lonely neighbor promotion puppy race restaurant storm vacation"
    assert {*topics.split()} <= {*graph.concepts}


def test_frequent_anchors_have_no_name_and_no_word_of_one_dialogue(processor):
    shared = [said(f"{n}", concepts=("sarah", "911", "lose job")) for n in range(3)]
    copies = [said("Hm.", concepts=("abortion",))] * 5
    assert processor.fit(shared + copies).frequent_anchors == ["lose job"]


def test_nearly_all_that_empathetic_dialogues_says_is_kept(real_corpus):
    test = real_corpus("empathetic_dialogues")["test"]
    whole, kept = (
        sum(len(u.text.split()) for d in dialogues for u in d.utterances)
        for dialogues in (test, redacted(test))
    )
    assert kept > 0.95 * whole
