"""An utterance's nouns, verbs and adjectives, and which of them are telling enough to keep."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from esc_models.core.locks import LOADING
from esc_models.knowledge.words import concept_key, is_content

NOUN, VERB, ADJECTIVE = 2.0, 1.0, 0.5
MIN_SCORE = 0.15
MAX_WORD_LENGTH = 40

# By the first two letters of a Penn Treebank tag.
_WEIGHTS = {"NN": NOUN, "VB": VERB, "JJ": ADJECTIVE}
_TOKEN = re.compile(
    r"(?P<word>[^\W_]+)(?: ?['\u2019\u00b4`] ?(?:(?P<negation>t)|s|m|d|ll|ve|re)\b)?", re.IGNORECASE
)
_SUBJECTS = frozenset({"i", "we", "he", "she", "they"})

# The tagger takes a word that it does not know for a noun, and it knows little of chat.
_FILLERS = re.compile(
    r"a+w+|a+h+|o+h+|u+g+h+|h+m+|e+w+|wo+w+|lo+l+|ya+y+|so+|no+|a?(?:h[ae])+h?"
    r"|yikes|whoa|woah|dang|darn|geez|jeez|lmao|btw|tho|alot|co"
)
_LEMMAS = {"gone": "go", "won": "win", "lives": "life"}


@dataclass(frozen=True, slots=True)
class Word:
    """A content word: its lemma, its part of speech's weight, and its place `text[start:end]`."""

    lemma: str
    weight: float
    start: int
    end: int


def content_words(text: str) -> list[Word]:
    """The nouns, verbs and adjectives of `text` in order, without auxiliaries and the like."""
    words = []
    previous_token, previous_end = "", 0
    for match in _TOKEN.finditer(text):
        token, (start, end) = match["word"].lower(), match.span("word")
        if not match["negation"] and len(token) <= MAX_WORD_LENGTH and (entry := _look_up(token)):
            lemma, weight = entry
            # The tagger gives each spelling its commonest tag, so "I hope" would have a noun.
            if weight == NOUN and previous_token in _SUBJECTS and text[previous_end:start] == " ":
                weight = VERB
            words.append(Word(lemma, weight, start, end))
        previous_token, previous_end = token, end
    return words


def select_keywords(documents: Sequence[Sequence[Word]]) -> list[list[str]]:
    """Each document's distinct lemmas, in order, that score above `MIN_SCORE`.

    The score is weight x tf x log10(N / (df + 1)), where tf is the lemma's share of the
    document's words and df the number of the N documents that have it. A lemma that a document
    uses as several parts of speech has the mean of their weights.
    """
    frequencies = Counter(lemma for words in documents for lemma in {word.lemma for word in words})
    idf = {lemma: math.log10(len(documents) / (df + 1)) for lemma, df in frequencies.items()}
    return [_keywords(words, idf) for words in documents]


def _keywords(words: Sequence[Word], idf: dict[str, float]) -> list[str]:
    weights: dict[str, float] = {}
    for word in words:
        weights[word.lemma] = weights.get(word.lemma, 0.0) + word.weight
    return [lemma for lemma in weights if weights[lemma] / len(words) * idf[lemma] > MIN_SCORE]


@lru_cache(maxsize=2**16)
def _look_up(token: str) -> tuple[str, float] | None:
    """The lemma and weight of a lower-case token, if it is a content word."""
    # TextBlob imports all of NLTK, which takes seconds that only finding keywords needs.
    from textblob.en import parser

    if not token.isalpha() or _FILLERS.fullmatch(token):
        return None
    lemma = _LEMMAS.get(token) or concept_key(token)
    with LOADING:
        [(_, tag)] = parser.find_tags([token])
    if not is_content(lemma) or tag[:2] not in _WEIGHTS:
        return None
    # A plain adjective is a base form already: "interesting" is not the concept "interest".
    return token if tag == "JJ" else lemma, _WEIGHTS[tag[:2]]
