"""The emotion cause transition graph: which concepts of a reply follow which of an utterance."""

import difflib
import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from esc_models.core.array_file import ArrayFile
from esc_models.core.errors import InputError
from esc_models.data.dialogue import Dialogue
from esc_models.models.ectg.graph.drawing import draw_neighbourhood
from esc_models.models.ectg.graph.keywords import content_words

GRAPH_FILE = "transition_graph.safetensors"
FORMAT_VERSION = 1
MIN_COUNT = 2

_FILE = ArrayFile("transition graph", "esc_transition_graph", FORMAT_VERSION)


class Transition(NamedTuple):
    """An edge, seen from one of its ends.

    Attributes:
        concept: the concept at the other end.
        count: the training pairs with the head in the utterance and the tail in the reply.
        probability: `count` as a share of the pairs that have the head.
        pmi: the natural logarithm of `probability` over the tail's share of all replies.
    """

    concept: str
    count: int  # type: ignore[assignment]  # hides tuple.count
    probability: float
    pmi: float


@dataclass(frozen=True, eq=False, repr=False)
class TransitionGraph:
    """Directed edges from an utterance's concepts (heads) to its reply's (tails).

    Attributes:
        concepts: sorted; a concept's place is its vertex number.
        edges: `[heads, tails]`, the number of training pairs with both.
        head_counts: `[vertices]`, the training utterances that have each concept as a keyword.
        tail_counts: `[vertices]`, the training replies that do.
        pair_count: the number of training pairs.
        vectors: `[vertices, width]`, once they are learnt.
        statistics: figures about the graph that are saved with it.
        sources: digests of the dialogues that it was counted from, or None if they are unknown.
    """

    concepts: list[str]
    edges: csr_array
    head_counts: np.ndarray
    tail_counts: np.ndarray
    pair_count: int
    vectors: np.ndarray | None = None
    statistics: dict[str, float] = field(default_factory=dict)
    sources: frozenset[int] | None = None

    @classmethod
    def build(cls, pairs: Iterable[tuple[Sequence[str], Sequence[str]]]) -> "TransitionGraph":
        """From (utterance's keywords, reply's keywords): the edges seen twice, with PMI above 0."""
        from sklearn.preprocessing import MultiLabelBinarizer  # slow, and only training needs it

        listed = list(pairs)
        lemmas = sorted({lemma for pair in listed for keywords in pair for lemma in keywords})
        incidence = MultiLabelBinarizer(classes=lemmas, sparse_output=True).fit_transform
        utterances = csr_array(incidence([heads for heads, _ in listed]))
        replies = csr_array(incidence([tails for _, tails in listed]))
        head_counts, tail_counts = utterances.sum(axis=0), replies.sum(axis=0)

        seen = (utterances.T @ replies).tocoo()
        # PMI > 0 in whole numbers, so that rounding cannot keep an edge that is exactly at chance.
        above_chance = seen.data * len(listed) > head_counts[seen.row] * tail_counts[seen.col]
        kept = above_chance & (seen.data >= MIN_COUNT)
        ends = np.concatenate([seen.row[kept], seen.col[kept]])
        vertices, renumbered = np.unique(ends, return_inverse=True)
        edges = csr_array((seen.data[kept], np.split(renumbered, 2)), shape=(len(vertices),) * 2)
        concepts = [lemmas[vertex] for vertex in vertices]
        return cls(concepts, edges, head_counts[vertices], tail_counts[vertices], len(listed))

    def with_vectors(self, vectors: np.ndarray, **statistics: float | None) -> "TransitionGraph":
        """A copy with these vertex vectors, and with those of `statistics` that are not None."""
        if vectors.ndim != 2 or len(vectors) != len(self):
            raise InputError(f"vectors must be [{len(self)}, width], not {list(vectors.shape)}")
        known = {name: float(value) for name, value in statistics.items() if value is not None}
        return replace(self, vectors=vectors.astype(np.float32), statistics=self.statistics | known)

    def with_sources(self, dialogues: Iterable[Dialogue]) -> "TransitionGraph":
        return replace(self, sources=frozenset(map(_source, dialogues)))

    def may_hold(self, dialogue: Dialogue) -> bool:
        """Whether its counts include this dialogue's, or it cannot tell."""
        return self.sources is None or _source(dialogue) in self.sources

    def __len__(self) -> int:
        return len(self.concepts)

    def __repr__(self) -> str:
        return f"TransitionGraph({len(self)} concepts, {self.edges.nnz} edges)"

    def numbers(self, lemmas: Iterable[str]) -> list[int]:
        """The distinct vertex numbers of `lemmas` in order, passing over those that have none."""
        return [self._numbers[lemma] for lemma in dict.fromkeys(lemmas) if lemma in self._numbers]

    def tail_mask(self, heads: np.ndarray) -> np.ndarray:
        """`[*heads.shape, vertices]`: whether each head leads to each vertex; -1 leads to none."""
        return self.edge_counts(heads) > 0

    def edge_counts(self, heads: np.ndarray) -> np.ndarray:
        """As `tail_mask`, but each edge's count, up to 255."""
        flat = heads.ravel()
        counts = np.zeros((flat.size, len(self)), dtype=np.uint8)
        if (real := np.flatnonzero(flat >= 0)).size:
            tails = self.edges[flat[real]].tocoo()
            counts[real[tails.row], tails.col] = tails.data.clip(max=255)
        return counts.reshape(*heads.shape, len(self))

    def next_concepts(self, concept: str, limit: int = 10) -> list[Transition]:
        """What replies to `concept` mention, by count x PMI: both common and particular to it."""
        head = self._find(concept)
        row = self.edges[[head]].tocoo()
        return self._ranked(row.col, row.data, heads=head, tails=row.col, limit=limit)

    def previous_concepts(self, concept: str, limit: int = 10) -> list[Transition]:
        """What the utterances mention that are answered with `concept`, ranked the same way."""
        tail = self._find(concept)
        column = self.edges[:, [tail]].tocoo()
        return self._ranked(column.row, column.data, heads=column.row, tails=tail, limit=limit)

    def draw(self, concept: str, path: str | Path, limit: int = 10) -> None:
        """Write a PNG, SVG or PDF of `concept` between at most `limit` heads and `limit` tails."""
        name = self.concepts[self._find(concept)]
        heads = {edge.concept: edge.count for edge in self.previous_concepts(name, limit)}
        tails = {edge.concept: edge.count for edge in self.next_concepts(name, limit)}
        draw_neighbourhood(name, heads, tails, Path(path))

    @property
    def digest(self) -> str:
        """SHA-256 of the content, vectors and statistics included."""
        return _checksum(self._tensors()).hex()

    def save(self, path: str | Path) -> None:
        """Edges as compressed sparse rows (`starts`, `tails`, `counts`), and a SHA-256 of all."""
        tensors = self._tensors()
        tensors["checksum"] = np.frombuffer(_checksum(tensors), np.uint8)
        _FILE.save(path, tensors)

    @classmethod
    def load(cls, path: str | Path) -> "TransitionGraph":
        tensors = _FILE.load(path)
        if "checksum" not in tensors or tensors.pop("checksum").tobytes() != _checksum(tensors):
            raise _FILE.damaged(path)
        description = json.loads(tensors["description"].tobytes())
        shape = (len(description["concepts"]),) * 2
        counts = tensors["counts"].astype(np.int64)
        return cls(
            edges=csr_array((counts, tensors["tails"], tensors["starts"]), shape=shape),
            head_counts=tensors["head_counts"].astype(np.int64),
            tail_counts=tensors["tail_counts"].astype(np.int64),
            vectors=tensors.get("vectors"),
            sources=frozenset(tensors["sources"].tolist()) if "sources" in tensors else None,
            **description,
        )

    def _tensors(self) -> dict[str, np.ndarray]:
        description = {
            "concepts": self.concepts,
            "pair_count": self.pair_count,
            "statistics": self.statistics,
        }
        edges = self.edges.sorted_indices()
        tensors: dict[str, np.ndarray] = {
            "description": np.frombuffer(json.dumps(description, sort_keys=True).encode(), "u1"),
            "starts": edges.indptr.astype(np.int32),
            "tails": edges.indices.astype(np.int32),
            "counts": edges.data.astype(np.int32),
            "head_counts": self.head_counts.astype(np.int32),
            "tail_counts": self.tail_counts.astype(np.int32),
        }
        if self.vectors is not None:
            tensors["vectors"] = np.ascontiguousarray(self.vectors)
        if self.sources is not None:
            tensors["sources"] = np.array(sorted(self.sources), np.int64)
        return tensors

    @cached_property
    def _numbers(self) -> dict[str, int]:
        return {concept: number for number, concept in enumerate(self.concepts)}

    def _find(self, concept: str) -> int:
        """The vertex of a word as a user types it, in any case and inflection."""
        typed = concept.strip().lower()
        if found := self.numbers([concept, typed]):
            return found[0]
        lemmas = [word.lemma for word in content_words(concept)]
        found = self.numbers(lemmas)
        if found and len(lemmas) == 1:
            return found[0]
        close = [self.concepts[number] for number in found]
        close = close or difflib.get_close_matches(typed, self.concepts)
        hint = f"; close matches: {', '.join(close)}" if close else ""
        raise InputError(f"{concept!r} is not among the graph's {len(self)} concepts{hint}")

    def _ranked(
        self,
        others: np.ndarray,
        counts: np.ndarray,
        *,
        heads: np.ndarray | int,
        tails: np.ndarray | int,
        limit: int,
    ) -> list[Transition]:
        """The best edges of one vertex, which has the vertices `others` at their other ends."""
        if limit < 1:
            raise InputError(f"limit must be at least 1, not {limit}")
        probabilities = counts / self.head_counts[heads]
        pmi = np.log(probabilities * self.pair_count / self.tail_counts[tails])
        best = np.lexsort((others, -counts * pmi))[:limit]
        names = [self.concepts[vertex] for vertex in others[best]]
        figures = (column[best].tolist() for column in (counts, probabilities, pmi))
        return list(map(Transition, names, *figures))


def _source(dialogue: Dialogue) -> int:
    """Of a whole dialogue, since a single message could be guessed from its digest."""
    texts = json.dumps([utterance.text for utterance in dialogue.utterances])
    return int.from_bytes(hashlib.sha256(texts.encode()).digest()[:8], signed=True)


def _checksum(tensors: dict[str, np.ndarray]) -> bytes:
    digest = hashlib.sha256()
    for name, tensor in sorted(tensors.items()):
        digest.update(f"{name} {tensor.dtype} {tensor.shape}\n".encode() + tensor.tobytes())
    return digest.digest()
