"""The concepts that a dialogue mentions (anchors), and their neighbours in ConceptNet."""

import hashlib
import zlib
from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import islice
from pathlib import Path

import numpy as np

from esc_models.core.array_file import ArrayFile
from esc_models.core.memo import Memo
from esc_models.knowledge.words import PARTICLES, base_forms, concept_key, is_content

FORMAT_VERSION = 1
MAX_PHRASE_WORDS = 5
MAX_UTTERANCES = 128
MAX_ANCHORS = 64

_FILE = ArrayFile("concept index", "esc_concept_index", FORMAT_VERSION)
_DTYPES = {"concepts": np.uint8, "counts": np.uint8, "neighbours": np.uint32, "weights": np.uint8}


class ConceptIndex:
    """Concepts, each with its best neighbours in order.

    Args:
        concepts: sorted; each is a key, then a tab and the concept's name if that differs.
        counts: `[concepts]`, the number of neighbours of each.
        neighbours: `[sum(counts)]`, places in `concepts`, one concept's after another's.
        weights: `[sum(counts)]`, the edges' weights in tenths.
    """

    def __init__(
        self, concepts: list[str], counts: np.ndarray, neighbours: np.ndarray, weights: np.ndarray
    ) -> None:
        self._concepts = concepts
        self._counts = counts.astype(np.uint8)
        self._neighbours = neighbours.astype(np.uint32)
        self._weights = weights.astype(np.uint8)
        self._starts = np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])
        self._mentioned: Memo[str, tuple[str, ...]] = Memo()
        self._ranked: Memo[tuple, tuple[str, ...]] = Memo()

    def __len__(self) -> int:
        return len(self._concepts)

    def mentions(self, text: str) -> list[str]:
        """The distinct concepts in `text`, in order; at each word the longest phrase wins."""
        forms = base_forms(text)
        found = []
        start = 0
        while start < len(forms):
            concept, length = self._longest_match(forms[start : start + MAX_PHRASE_WORDS])
            if concept is not None:
                found.append(self._name(concept))
            start += length
        return list(dict.fromkeys(found))

    def mentions_in_each(self, texts: Sequence[str]) -> list[tuple[str, ...]]:
        """A text met before is not searched again."""
        return self._mentioned(texts, lambda new: (tuple(self.mentions(text)) for text in new))

    def related(
        self, anchors: Sequence[Sequence[str]], *, skip: Collection[str] = (), limit: int
    ) -> list[str]:
        """At most `limit` neighbours of `anchors`, which are given per utterance, oldest first.

        Anchors take turns, heaviest edge first, and each older utterance joins one turn later.
        Those in `skip` are not expanded. Neither they nor the anchors are returned.
        """
        question = tuple(map(tuple, anchors[-MAX_UTTERANCES:])), tuple(skip), limit
        [ranked] = self._ranked([question], lambda _: [self._rank(*question)])
        return list(ranked)

    @cached_property
    def digest(self) -> str:
        """SHA-256 of the content, whichever file it came from."""
        digest = hashlib.sha256(f"{FORMAT_VERSION} {len(self)}\n".encode() + self._text())
        for array in (self._counts, self._neighbours, self._weights):
            digest.update(array.tobytes())
        return digest.hexdigest()

    def save(self, path: str | Path) -> None:
        """A line for each concept, then each one's neighbours, best first, weighed in tenths."""
        tensors: dict[str, np.ndarray] = {
            "concepts": np.frombuffer(zlib.compress(self._text()), np.uint8),
            "counts": self._counts,
            "neighbours": self._neighbours,
            "weights": self._weights,
        }
        _FILE.save(path, tensors)

    @classmethod
    def load(cls, path: str | Path) -> "ConceptIndex":
        tensors = _FILE.load(path)
        try:
            text, counts, neighbours, weights = (tensors[name] for name in _DTYPES)
            concepts = zlib.decompress(text.tobytes()).decode().split("\n")
        except (KeyError, zlib.error, UnicodeDecodeError) as error:
            raise _FILE.damaged(path) from error
        if not (
            all(tensors[name].dtype == dtype for name, dtype in _DTYPES.items())
            and counts.shape == (len(concepts),)
            and neighbours.shape == weights.shape == (counts.sum(),)
            and neighbours.max(initial=0) < len(concepts)
        ):
            raise _FILE.damaged(path)
        return cls(concepts, counts, neighbours, weights)

    def _longest_match(self, forms: list[str]) -> tuple[int | None, int]:
        """The concept that `forms` begin with, if any, and the number of words to move on by."""
        if not is_content(forms[0]):
            return None, 1
        key = forms[0]
        match = self._find(key), 1
        for length, form in enumerate(forms[1:], 2):
            if not self._at_or_after(key + " ")[1].startswith(key + " "):
                break
            key += " " + form
            if (is_content(form) or form in PARTICLES) and (place := self._find(key)) is not None:
                match = place, length
        return match

    def _rank(
        self, anchors: Sequence[Sequence[str]], skip: Collection[str], limit: int
    ) -> tuple[str, ...]:
        taken = {concept_key(anchor) for anchor in skip}
        utterances = []
        room = MAX_ANCHORS
        for mentioned in reversed(anchors):
            keys = [key for key in dict.fromkeys(map(concept_key, mentioned)) if key not in taken]
            taken.update(keys)
            known = (place for key in reversed(keys) if (place := self._find(key)) is not None)
            if expanded := list(islice(filter(self._counts.item, known), room)):
                utterances.append(expanded[::-1])
                room -= len(expanded)
        return tuple(map(self._name, islice(self._turns(utterances, taken), limit)))

    def _turns(self, utterances: list[list[int]], taken: set[str]) -> Iterator[int]:
        """Neighbours whose keys are not `taken`, for anchors per utterance, newest first."""
        playing: list[list[Iterator[tuple[int, int]]]] = []
        while utterances or playing:
            if utterances:
                playing.append([self._edges(anchor, taken) for anchor in utterances.pop(0)])
            for edges in playing:
                offers = [(next(anchor, None), anchor) for anchor in edges]
                edges[:] = [anchor for offer, anchor in offers if offer]
                for place, _ in sorted((o for o, _ in offers if o), key=lambda edge: -edge[1]):
                    yield place
            playing = [edges for edges in playing if edges]

    def _edges(self, anchor: int, taken: set[str]) -> Iterator[tuple[int, int]]:
        """An anchor's neighbours with their weights, adding each to `taken` as it is drawn."""
        row = slice(self._starts[anchor], self._starts[anchor + 1])
        for edge in zip(self._neighbours[row].tolist(), self._weights[row].tolist(), strict=True):
            key = self._concepts[edge[0]].partition("\t")[0]
            if key not in taken:
                taken.add(key)
                yield edge

    def _find(self, key: str) -> int | None:
        place, concept = self._at_or_after(key)
        return place if concept and concept.partition("\t")[0] == key else None

    def _at_or_after(self, key: str) -> tuple[int, str]:
        # A dict of a million keys would take most of the time that opening is allowed.
        place = bisect_left(self._concepts, key)
        return place, self._concepts[place] if place < len(self._concepts) else ""

    def _name(self, place: int) -> str:
        return self._concepts[place].rpartition("\t")[2]

    def _text(self) -> bytes:
        return "\n".join(self._concepts).encode()


def frequent_anchors(mentions: Iterable[Sequence[str]], count: int = 20) -> list[str]:
    """The `count` concepts that most utterances mention; ties are in alphabetical order."""
    tally = Counter(anchor for utterance in mentions for anchor in set(utterance))
    return sorted(tally, key=lambda anchor: (-tally[anchor], anchor))[:count]
