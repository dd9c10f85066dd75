"""From ConceptNet's edges to an index: spellings folded, neighbours ranked and cut."""

import re
from array import array
from collections.abc import Iterable

import numpy as np

from esc_models.knowledge.conceptnet import MAX_PHRASE_WORDS, ConceptIndex
from esc_models.knowledge.conceptnet_rows import Edge
from esc_models.knowledge.words import concept_key, is_content

MAX_NEIGHBOURS = 32
MAX_LINKS = 4_000_000
"""At five bytes each, this keeps the file of the official dump under 30 MB."""

_OFFENSIVE_CONTEXTS = frozenset(
    {"vulgar", "offensive", "slur", "ethnic slur", "racial slur", "obscenity", "disparagement"}
)
_OBSCENE = re.compile(
    r"fuck|shit|bitch|whore|nigg[ae]r?s?\b|\b(?:cunt|slut|fagg?ot|asshole|wank|piss|masturbat)"
    r"|\b(?:ass|arse|bastard|cock|crap|dick|dyke|fag|pussy|retard|retarded|tranny|twat)s?\b"
)


def build_index(edges: Iterable[Edge]) -> ConceptIndex:
    """Index `edges`. Their order makes no difference."""
    terms: dict[str, int] = {}
    ends, weights, labelled = array("i"), array("f"), []
    for relation, start, end, weight in edges:
        pair = terms.setdefault(start, len(terms)), terms.setdefault(end, len(terms))
        if relation == "/r/HasContext" and end in _OFFENSIVE_CONTEXTS:
            labelled.append(pair[0])
        # An inflection is no neighbour, even one that the lemmatiser does not know.
        if relation != "/r/FormOf":
            ends.extend(pair)
            weights.append(weight)

    concepts, concept_of = _fold(list(terms), np.bincount(ends, minlength=len(terms)))
    del terms
    offensive = np.array([bool(_OBSCENE.search(concept)) for concept in concepts], bool)
    offensive[[concept for concept in concept_of[labelled] if concept >= 0]] = True
    pairs = concept_of[np.asarray(ends)].reshape(-1, 2)
    return ConceptIndex(concepts, *_rank(pairs, np.asarray(weights), offensive))


def _fold(terms: list[str], edge_counts: np.ndarray) -> tuple[list[str], np.ndarray]:
    """The sorted concepts, and each term's place among them: -1 for stop words and sentences.

    A concept's name is its key if the graph has that spelling, else the one with most edges.
    """
    keys = [concept_key(term) for term in terms]
    counts = edge_counts.tolist()
    names: dict[str, str] = {}
    for number in sorted(range(len(terms)), key=lambda number: (-counts[number], terms[number])):
        key, term = keys[number], terms[number]
        forms = key.split()
        usable = len(forms) <= MAX_PHRASE_WORDS and any(map(is_content, forms))
        if usable and key.isprintable() and (key not in names or term == key):
            names[key] = term
    places = {key: place for place, key in enumerate(sorted(names))}
    concepts = [key if names[key] == key else f"{key}\t{names[key]}" for key in places]
    return concepts, np.array([places.get(key, -1) for key in keys], np.int32)


def _rank(
    pairs: np.ndarray, weights: np.ndarray, offensive: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The index's counts, neighbours and weights, from `[edges, 2]` concepts and their weights."""
    size = len(offensive)
    sound = (pairs.min(axis=1) >= 0) & (pairs[:, 0] != pairs[:, 1])
    low, high = np.sort(pairs[sound], axis=1).T
    codes, link, edges = np.unique(
        low.astype(np.int64) * size + high, return_inverse=True, return_counts=True
    )
    heaviest = np.zeros(len(codes), np.float32)
    np.maximum.at(heaviest, link, weights[sound])

    low, high = (part.astype(np.int32) for part in np.divmod(codes, size))
    anchor, neighbour = np.concatenate([low, high]), np.concatenate([high, low])
    weight, edges = np.tile(heaviest, 2), np.tile(edges.astype(np.int32), 2)
    degree = np.bincount(anchor, minlength=size).astype(np.int32)
    order = np.lexsort((neighbour, -degree[neighbour], -edges, -weight, anchor))
    order = order[~offensive[neighbour[order]]]

    counts = np.bincount(anchor[order], minlength=size)
    depth = MAX_NEIGHBOURS
    while depth > 1 and np.minimum(counts, depth).sum() > MAX_LINKS:
        depth -= 1
    rank = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    kept = order[rank < depth]
    return np.minimum(counts, depth), neighbour[kept], np.rint(weight[kept] * 10).clip(max=255)
