"""Which words of a corpus may go into a checkpoint, which is made to be handed on."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import simplemma

from esc_models.core.locks import LOADING
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.repeats import openings, running_digests
from esc_models.knowledge.words import is_content

MIN_DIALOGUES = 3

# Model-written: the first names that the dictionaries take for words, other than everyday words.
_FIRST_NAMES = frozenset(Path(__file__).with_name("first_names.txt").read_text("utf-8").split())
_AFTER_ARTICLE = re.compile(r"\b(?:an?|the) (\w+)", re.IGNORECASE)
_WORD = re.compile(r"\w+")
_WORD_OR_MARKS = re.compile(r"\w+|[^\w\s]+")
_WORD_IN_PLACE = re.compile(r"(?P<opens>(?:^|[.!?])\W*)?(?P<word>\w+)?")


def shared_terms(
    dialogues: Sequence[Dialogue], terms_of: Callable[[Utterance], Iterable[str]]
) -> set[str]:
    """The terms that at least `MIN_DIALOGUES` dialogues have.

    Those with one opening count once, as copies and a conversation's branches do. So does a
    message that stands in several after the same words.
    """
    starts, places = defaultdict(set), defaultdict(set)
    for dialogue, opening in zip(dialogues, openings(dialogues), strict=True):
        for utterance, place in zip(
            dialogue.utterances, running_digests(dialogue)[1:], strict=True
        ):
            for term in terms_of(utterance):
                starts[term].add(opening.digest)
                places[term].add(place)
    return {term for term in starts if min(len(starts[term]), len(places[term])) >= MIN_DIALOGUES}


def impersonal_in(dialogues: Iterable[Dialogue]) -> Callable[[str], bool]:
    """A test that a term has no name or number, however many dialogues have that.

    Dictionaries tell "priya" from a word, and the corpus's capitals tell "Bill" from "bill".
    A first name that they have as a rare word must mostly follow an article, as in "the jack".
    """
    small: Counter[str] = Counter()
    capital: Counter[str] = Counter()
    as_noun: Counter[str] = Counter()
    opening: set[str] = set()
    for text in (u.text for dialogue in dialogues for u in dialogue.utterances):
        as_noun.update(_AFTER_ARTICLE.findall(text))
        for match in _WORD_IN_PLACE.finditer(text):
            word = match["word"] or ""
            if word.islower():
                small[word] += 1
            elif word.istitle() and match["opens"] is None:
                capital[word.lower()] += 1
            elif word.istitle():
                opening.add(word.lower())

    @cache
    def is_ordinary(word: str) -> bool:
        if not word.isalpha():
            return False
        if not is_content(word):
            return True
        if word in _FIRST_NAMES and 2 * as_noun[word] <= small[word]:
            return False
        if word in opening and not small[word] and _tag(word.title()).startswith("NNP"):
            return False
        return capital[word] <= small[word] and _is_common_word(word)

    return lambda term: all(map(is_ordinary, _WORD.findall(term.lower())))


def redacted(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """The dialogues with only their shared, impersonal words, for a tokenizer to learn from."""
    shared = shared_terms(dialogues, lambda u: map(str.lower, _WORD_OR_MARKS.findall(u.text)))
    kept = set(filter(impersonal_in(dialogues), shared))

    def redact(utterance: Utterance) -> Utterance:
        text = _WORD_OR_MARKS.sub(lambda m: m[0] if m[0].lower() in kept else " ", utterance.text)
        return replace(utterance, text=" ".join(text.split()))

    return [replace(d, utterances=tuple(map(redact, d.utterances))) for d in dialogues]


def _is_common_word(word: str) -> bool:
    """One dictionary has it in lower case, and neither has it only as a name.

    Each has its slips: "john" is a noun to TextBlob, and "lisa" a word to simplemma.
    """
    tag = _tag(word) or ("NNP" if _tag(word.title()) == "NNP" else "")
    if tag.startswith("NNP"):
        return False
    if simplemma.is_known(word, lang="en"):
        return simplemma.lemmatize(word, lang="en").islower()
    return bool(tag)


def _tag(spelling: str) -> str:
    """Its Penn Treebank tag in TextBlob's lexicon, or "" if it is not there."""
    from textblob.en import lexicon  # takes seconds, and only fitting needs it

    with LOADING:
        return lexicon.get(spelling, "")
