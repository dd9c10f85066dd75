import pytest

from esc_models.knowledge.words import base_forms, concept_key, is_content


def test_base_forms_keep_punctuation_and_drop_determiners():
    assert base_forms("Lost my JOBS, the co-workers!") == ["lose", "job", ",", "co", "worker", "!"]


@pytest.mark.parametrize("term", ["lose job", "losing your job", "Lost  a job", "loses jobs"])
def test_spellings_of_a_phrase_share_a_key(term):
    assert concept_key(term) == "lose job"


@pytest.mark.parametrize("word", ["tired", "bored", "fired", "depressed"])
def test_a_state_of_mind_is_not_folded_into_an_unrelated_verb(word):
    assert concept_key(word) == word


@pytest.mark.parametrize(
    "text",
    [
        "I won't, and you didn't",
        "I won\N{RIGHT SINGLE QUOTATION MARK}t",
        "i won ' t , do n't",
        "im not, dont",
        "Hi! Good morning, thanks. Good night!",
        "It's 2020; there's none of those",
    ],
)
def test_function_words_contractions_and_greetings_are_not_content(text):
    assert [form for form in base_forms(text) if is_content(form)] == []


def test_a_possessive_is_its_noun():
    assert base_forms("my mother's house") == ["mother", "house"]
