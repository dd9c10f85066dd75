"""The prompt of a reply, in blocks that later replies only add to.

start situation | seeker [emotion] [concepts] cue | reply end resume | seeker [emotion] cue | ...
"""

from collections import deque
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from transformers import PreTrainedTokenizerBase

from esc_models.core.tokenizer import text_ids
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.models.modern.chat.template import ChatTemplate
from esc_models.models.modern.source import Block, Segment, Tokens, mark

# The parts of a window that the situation may take, and the overlap with the window before.
_SITUATION_SHARE = 4
_OVERLAP_SHARE = 4


@dataclass(frozen=True)
class Answer(Block):
    """A supporter's turn."""

    strategy: str | None = None


@dataclass(frozen=True)
class ChatSource:
    """
    Args:
        length: Tokens in a window. When the newest turn does not fit, the window restarts with it
            and as many exchanges before it as fit in a quarter of the length.
        reply_length, concept_length: Tokens of an earlier reply, and of each turn's concepts.
        rank: Gives the best neighbours of the concepts that some utterances mention.
    """

    tokenizer: PreTrainedTokenizerBase
    template: ChatTemplate
    length: int
    reply_length: int
    concept_length: int
    rank: Callable[[Sequence[Utterance]], Sequence[str]]

    def windows(self, dialogue: Dialogue, stops: Sequence[int]) -> list[list[Block]]:
        """For each stop, the blocks of the prompt after the first `stop` utterances."""
        head, said = self._head(dialogue.situation), dialogue.utterances
        room = self.length - len(head)
        speakers = pairwise(utterance.speaker for utterance in said)
        starts = [0, *(n for n, pair in enumerate(speakers, 1) if pair == ("supporter", "seeker"))]
        waiting, found = sorted({*stops}, reverse=True), {}
        window: deque[Block] = deque()
        shown: set[str] = set()
        for start, end in pairwise([*starts, len(said)]):
            if not waiting:
                break
            asked = [u for u in said[start:end] if u.speaker == "seeker"]
            middle = start + len(asked)
            while waiting and waiting[-1] < middle:
                stop = waiting.pop()
                part = self._ask(said[start:stop], room, shown)
                found[stop] = [head, *_fitted(window.copy(), room, part)]
            ask = self._ask(asked, room, shown)
            shown.update(ask.concepts)
            window = _fitted(window, room, ask)
            while waiting and waiting[-1] <= end:
                # A turn that goes on is read as a new one, after a seeker who has said nothing.
                blocks, stop = window.copy(), waiting.pop()
                if stop > middle:
                    blocks.append(self._answer(said[middle:stop]))
                    blocks = _fitted(blocks, room, self._ask((), room, shown))
                found[stop] = [head, *blocks]
            window.append(self._answer(said[middle:end]))
        return [found[stop] for stop in stops]

    def _head(self, situation: str) -> Block:
        """The situation is the seeker's words, so it opens their turn, not the system prompt."""
        ids, limit = self._ids(situation), self.length // _SITUATION_SHARE
        told = mark(ids[:limit] + self._ids("\n" * bool(ids)), Segment.SITUATION)
        return Block(mark(self.template.start, Segment.HISTORY) + told, int(0 < len(ids) <= limit))

    def _ask(self, said: Sequence[Utterance], room: int, shown: set[str]) -> Block:
        """Too long a turn loses its start."""
        text, starts = Tokens(), []
        for utterance in said:
            starts.append(len(text))
            text += mark(self._ids(" " * bool(text) + utterance.text), Segment.HISTORY)
            if utterance.emotion not in (None, "neutral"):
                text += mark(self._ids(f" [{utterance.emotion}]"), Segment.EMOTION)
        new = (concept for concept in self.rank(said) if concept not in shown)
        ending = self._concepts(new, min(self.concept_length, room // 4))
        ending += Block(mark(self.template.cue, Segment.HISTORY))
        lost = max(len(text) + len(ending) - room, 0)
        return Block(text[lost:], sum(start >= lost for start in starts)) + ending

    def _concepts(self, ranked: Iterable[str], length: int) -> Block:
        kept = Block([])
        for concept in ranked:
            names = (*kept.concepts, concept)
            ids = self._ids(f" [{', '.join(names)}]")
            if len(ids) > length:
                break
            kept = Block(mark(ids, Segment.CONCEPT), concepts=names)
        return kept

    def _answer(self, said: Sequence[Utterance]) -> Answer:
        ids = self._ids(" ".join(utterance.text for utterance in said))
        tokens = [*ids[: self.reply_length], *self.template.end, *self.template.resume]
        return Answer(
            mark(tokens, Segment.HISTORY),
            whole=len(said) * (len(ids) <= self.reply_length),
            strategy=next((u.strategy for u in said if u.strategy), None),
        )

    def _ids(self, text: str) -> list[int]:
        return text_ids(self.tokenizer, [text])[0]


def _fitted(window: deque[Block], room: int, ask: Block) -> deque[Block]:
    """The window of whole exchanges, less its oldest ones if there is no room, and then `ask`."""
    length = sum(map(len, window))
    if length + len(ask) > room:
        while length > min(room - len(ask), room // _OVERLAP_SHARE):
            length -= len(window.popleft()) + len(window.popleft())
    window.append(ask)
    return window
