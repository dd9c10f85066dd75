"""A chat sends its whole history with every turn. What was worked out before is looked up."""

import hashlib
from collections.abc import Callable, Hashable, Iterable, Sequence
from sys import getsizeof
from threading import Lock
from typing import Any, Generic, TypeVar

from cachetools import LRUCache

MAX_ENTRIES = 50_000
MAX_BYTES = 32 * 2**20

Question = TypeVar("Question", bound=Hashable)
Answer = TypeVar("Answer")


class Memo(Generic[Question, Answer]):
    """The latest answers of one function, which must depend on nothing but its question.

    A question is a text, or a tuple of texts and numbers, and only its digest is kept. An answer
    is a text, an array or a flat tuple, and is never changed by whoever gets it.
    """

    def __init__(self, max_entries: int = MAX_ENTRIES, max_bytes: int = MAX_BYTES) -> None:
        self._max_entries, self._max_bytes = max_entries, max_bytes
        self._answers: LRUCache[bytes, Answer] = LRUCache(max_bytes, _size)
        self._lock = Lock()

    def __call__(
        self, questions: Sequence[Question], work_out: Callable[[list[Question]], Iterable[Answer]]
    ) -> list[Answer]:
        """An answer for each question. `work_out` gets the new ones, once each and together."""
        keys = {q: hashlib.sha256(repr(q).encode()).digest() for q in dict.fromkeys(questions)}
        with self._lock:
            found = {q: self._answers[key] for q, key in keys.items() if key in self._answers}
        if new := [question for question in keys if question not in found]:
            # Outside the lock, so that a long history keeps no other thread waiting.
            found.update(zip(new, work_out(new), strict=True))
            with self._lock:
                for question in new:
                    self._keep(keys[question], found[question])
        return [found[question] for question in questions]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy or a pickle starts empty, so nobody's words travel with a processor."""
        return type(self), (self._max_entries, self._max_bytes)

    def _keep(self, key: bytes, answer: Answer) -> None:
        if _size(answer) <= self._max_bytes:
            self._answers[key] = answer
        if len(self._answers) > self._max_entries:
            self._answers.popitem()


def _size(answer: object) -> int:
    return getsizeof(answer) + (sum(map(getsizeof, answer)) if isinstance(answer, tuple) else 0)
