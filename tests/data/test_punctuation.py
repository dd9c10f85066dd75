from hypothesis import given
from hypothesis import strategies as st
from transformers import PreTrainedTokenizerBase

from esc_models.data.punctuation import join_punctuation

PIECES = [" .", " ?", " !", " ,", " ' m", " n't", " 's", " 've", " 're", " 'm", " I", " -", " it"]


@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_punctuation_is_joined_as_transformers_joins_it(text):
    assert join_punctuation(text) == PreTrainedTokenizerBase.clean_up_tokenization(None, text)


def test_a_quoted_word_stays_a_word():
    assert join_punctuation("Say 'sorry', or 'maybe'.") == "Say 'sorry', or 'maybe'."


def test_curly_quotes_are_straightened_first():
    assert join_punctuation("I \u2019 m \u201cfine\u201d .") == 'I\'m "fine".'
