"""From ConceptNet's edges to an index: spellings folded, neighbours ranked and cut."""

import re
from array import array
from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from esc_models.knowledge.conceptnet.index import MAX_PHRASE_WORDS, ConceptIndex
from esc_models.knowledge.conceptnet.rows import Edge
from esc_models.knowledge.words import concept_key, is_content

MAX_NEIGHBOURS = 32
MAX_LINKS = 4_000_000
"""At five bytes each, this keeps the file of the official dump under 30 MB."""

_LINKS_PER_STEP = 10_000

_OFFENSIVE_CONTEXTS = frozenset(
    {"derogatory", "ethnic slur", "offensive", "pejorative", "racial slur", "slur", "vulgar"}
)
# A label belongs to one sense: "dog" and "cry" have one, and are still everyday words.
_EVERYDAY_EDGES = 150
# Suicide is here so that the graph never suggests it to a supporter who reads "depression".
_UNWANTED = re.compile(
    r"fuck|shit|bitch|whore|suicid|\bkill \w*self\b"
    r"|\b(?:asshole|cunt|fagg?ot|masturbat|negro|nigg[ae]|piss|slut|wank)"
    r"|\b(?:cripple[ds]?|hookers?|idiots?|imbeciles?|morons?|prostitutes?|stupid)\b"
    r"|\b(?:arse|ass|bastard|cock|crap|dick|dyke|fag|pussy|retard|retarded|tranny|twat)s?\b"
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

    edge_counts = np.bincount(ends, minlength=len(terms))
    concepts, concept_of = _fold(list(terms), edge_counts)
    del terms
    unwanted = np.array([bool(_UNWANTED.search(concept)) for concept in concepts], bool)
    offensive = concept_of[[term for term in labelled if edge_counts[term] < _EVERYDAY_EDGES]]
    unwanted[offensive[offensive >= 0]] = True
    pairs = concept_of[np.asarray(ends)].reshape(-1, 2)
    return ConceptIndex(concepts, *_rank(pairs, np.asarray(weights), unwanted))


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
    pairs: np.ndarray, weights: np.ndarray, unwanted: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The index's counts, neighbours and weights, from `[edges, 2]` concepts and their weights."""
    size = len(unwanted)
    sound = (pairs.min(axis=1) >= 0) & (pairs[:, 0] != pairs[:, 1])
    low, high = np.sort(pairs[sound], axis=1).T
    codes, link = np.unique(low.astype(np.int64) * size + high, return_inverse=True)
    heaviest = np.zeros(len(codes), np.float32)
    np.maximum.at(heaviest, link, weights[sound])

    low, high = (part.astype(np.int32) for part in np.divmod(codes, size))
    anchor, neighbour = np.concatenate([low, high]), np.concatenate([high, low])
    weight = np.tile(heaviest, 2)
    degree = np.bincount(anchor, minlength=size).astype(np.int32)
    # Popularity alone would put "person" and "water" near the top of most lists.
    closeness = np.tile(_shared_neighbours(anchor, neighbour, degree), 2)
    closeness /= np.sqrt(degree)[neighbour]
    order = np.lexsort((neighbour, -degree[neighbour], -closeness, -weight, anchor))
    order = order[~unwanted[neighbour[order]]]

    counts = np.bincount(anchor[order], minlength=size)
    depth = MAX_NEIGHBOURS
    while depth > 1 and np.minimum(counts, depth).sum() > MAX_LINKS:
        depth -= 1
    rank = np.arange(len(order)) - np.repeat(np.cumsum(counts) - counts, counts)
    kept = order[rank < depth]
    return np.minimum(counts, depth), neighbour[kept], np.rint(weight[kept] * 10).clip(max=255)


def _shared_neighbours(anchor: np.ndarray, neighbour: np.ndarray, degree: np.ndarray) -> np.ndarray:
    """How many neighbours the ends of each link share; the links' second half mirrors the first."""
    graph = csr_array((np.ones(len(anchor), bool), (anchor, neighbour)), shape=(len(degree),) * 2)
    ends = anchor.reshape(2, -1)
    # Walking from the end with fewer neighbours keeps the work small next to a hub.
    minor, major = np.where(degree[ends[0]] <= degree[ends[1]], ends, ends[::-1])
    shared = np.zeros(len(minor), np.float32)
    for start in range(0, len(minor), _LINKS_PER_STEP):
        step = slice(start, start + _LINKS_PER_STEP)
        link, third = graph[minor[step]].nonzero()
        shared[step] = np.bincount(link, graph[major[step][link], third])
    return shared
