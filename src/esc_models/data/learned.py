"""Which dialogues a model has learned, known by their digests."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import cut_examples
from esc_models.data.repeats import openings, running_digests


@dataclass(frozen=True)
class Learned:
    """One digest for each dialogue, of all its messages up to the last reply that was learned.

    None is of a part, so only who has all of those messages can tell that they are here.

    Args:
        is_whole: False if the model, or one that it started from, also learned unknown dialogues.
    """

    digests: frozenset[int] = field(default=frozenset(), repr=False)
    is_whole: bool = True

    @classmethod
    def of(cls, dialogues: Iterable[Dialogue]) -> "Learned":
        replies = (last for d in dialogues for last in cut_examples(d, "merged")[-1:])
        return cls(frozenset(running_digests(last.dialogue)[last.stop] for last in replies))

    def __or__(self, other: "Learned") -> "Learned":
        return Learned(self.digests | other.digests, self.is_whole and other.is_whole)

    @property
    def is_unknown(self) -> bool:
        return not (self.digests or self.is_whole)

    def unseen(self, dialogues: Sequence[Dialogue]) -> list[Dialogue | None]:
        """Each dialogue, or None if it was learned, as it is or before it grew.

        A learned one that is no more than a greeting, or that these go on from in several ways,
        cannot be told from what they merely share. Then only the shared replies stop being targets.
        """
        if not self.digests:
            return list(dialogues)
        found = list(map(self._known, dialogues))
        ways = Counter(step[0] for step in {step for _, step in found} if len(step) > 1)
        return [
            None
            if known >= max(opening.length, 1) and (len(step) == 1 or ways[step[0]] == 1)
            else _from_message(dialogue, known)
            for dialogue, (known, step), opening in zip(
                dialogues, found, openings(dialogues), strict=True
            )
        ]

    def _known(self, dialogue: Dialogue) -> tuple[int, tuple[int, ...]]:
        """How many of its messages were learned, and the digests up to there and to the next."""
        digests = running_digests(dialogue)
        known = max((n for n, digest in enumerate(digests) if digest in self.digests), default=0)
        return known, tuple(digests[known : known + 2])


def _from_message(dialogue: Dialogue, start: int) -> Dialogue:
    """With no target in a reply that begins before `start`."""
    stops = [reply.stop for reply in cut_examples(dialogue, "merged") if reply.start < start]
    if not stops:
        return dialogue
    before, after = dialogue.utterances[: stops[-1]], dialogue.utterances[stops[-1] :]
    context = (replace(u, target=False) if u.speaker == "supporter" else u for u in before)
    return replace(dialogue, utterances=(*context, *after))
