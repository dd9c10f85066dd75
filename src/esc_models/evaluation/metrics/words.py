"""The words and n-grams that every text metric counts."""

from collections import Counter
from collections.abc import Sequence

from nltk.tokenize import NLTKWordTokenizer, PunktSentenceTokenizer

from esc_models.data.punctuation import join_punctuation

Words = Sequence[str]
Ngram = tuple[str, ...]

# Untrained, so that scoring needs no download.
_SENTENCES = PunktSentenceTokenizer()
_WORDS = NLTKWordTokenizer()


def split_words(text: str) -> list[str]:
    sentences = _SENTENCES.tokenize(join_punctuation(text.lower()))
    return [word for sentence in sentences for word in _WORDS.tokenize(sentence)]


def count_ngrams(words: Words, order: int) -> Counter[Ngram]:
    return Counter(zip(*(words[start:] for start in range(order)), strict=False))
