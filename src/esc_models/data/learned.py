"""Which dialogues a model has learned, known by their digests."""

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

        Where a learned one is no more than a greeting that this one shares, the two cannot be
        told apart. Then only the shared replies stop being targets.
        """
        if not self.digests:
            return list(dialogues)
        lengths = map(self._length_known, dialogues)
        return [
            None if known and known >= opening.length else _from_message(dialogue, known)
            for dialogue, known, opening in zip(
                dialogues, lengths, openings(dialogues), strict=True
            )
        ]

    def _length_known(self, dialogue: Dialogue) -> int:
        digests = enumerate(running_digests(dialogue))
        return max((length for length, digest in digests if digest in self.digests), default=0)


def _from_message(dialogue: Dialogue, start: int) -> Dialogue:
    """With no target in a reply that begins before `start`."""
    stops = [reply.stop for reply in cut_examples(dialogue, "merged") if reply.start < start]
    if not stops:
        return dialogue
    before, after = dialogue.utterances[: stops[-1]], dialogue.utterances[stops[-1] :]
    context = (replace(u, target=False) if u.speaker == "supporter" else u for u in before)
    return replace(dialogue, utterances=(*context, *after))
