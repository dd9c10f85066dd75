"""The turn-causal form's source: a row of blocks that later replies only add to.

<s> situation </s> | 1 seeker: text emotion </s> concepts </s> | 2 supporter: ... seeker: ... |
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

from esc_models.data.dialogue import Dialogue
from esc_models.models.modern.source import Block, TokenizedDialogue

# The parts of a window that the situation may take, and the overlap with the window before.
_SITUATION_SHARE = 4
_OVERLAP_SHARE = 4
_SOURCE = ("input_ids", "segment_ids", "block_ids")

Row = Mapping[str, Any]


class BlockSource:
    """The source of any reply in a dialogue, which depends on nothing after that reply's start.

    Args:
        length: Tokens in a window. When the next exchange does not fit, the window restarts with
            that exchange and as many before it as fit in a quarter of the length.
        concept_length: Tokens of each exchange's concepts.
        rank: Gives the best neighbours of the concepts that some utterances mention.
    """

    def __init__(
        self,
        dialogue: Dialogue,
        tokenized: TokenizedDialogue,
        length: int,
        concept_length: int,
        rank: Callable[[int, int], Sequence[str]],
    ) -> None:
        self._tokenized, self._rank, self._concept_length = tokenized, rank, concept_length
        self._situation = tokenized.situation(length // _SITUATION_SHARE)
        self._room = length - len(self._situation)
        speakers = [utterance.speaker for utterance in dialogue.utterances]
        self._starts = [
            place
            for place, pair in enumerate(pairwise([None, *speakers]))
            if place == 0 or pair == ("seeker", "supporter")
        ]

    def windows(self, stops: Sequence[int]) -> list[list[Block]]:
        """For each stop, the source after the dialogue's first `stop` utterances."""
        found: dict[int, list[Block]] = {0: []}
        waiting = sorted({*stops} - {0}, reverse=True)
        window: list[Block] = []
        shown: set[str] = set()
        for number, (start, end) in enumerate(pairwise([*self._starts, max(stops, default=0)]), 1):
            while waiting and waiting[-1] <= end:
                stop = waiting.pop()
                found[stop] = self._extend(window, self._block(number, start, stop, shown))
            if not waiting:
                break
            window = self._extend(window, self._block(number, start, end, shown))
            shown.update(window[-1].concepts)
        return [[self._situation, *found[stop]] for stop in stops]

    def _block(self, number: int, start: int, stop: int, shown: set[str]) -> Block:
        new = [concept for concept in self._rank(start, stop) if concept not in shown]
        knowledge = self._tokenized.concepts(new, min(self._concept_length, self._room // 2))
        heading = self._tokenized.number(number)
        history, _ = self._tokenized.history(start, stop, self._room - len(heading + knowledge))
        return heading + history + knowledge

    def _extend(self, window: list[Block], block: Block) -> list[Block]:
        blocks = [*window, block]
        length = sum(map(len, blocks))
        if length <= self._room:
            return blocks
        while len(blocks) > 1 and (
            length > self._room or length - len(block) > self._room // _OVERLAP_SHARE
        ):
            length -= len(blocks.pop(0))
        return blocks


def pack(rows: Iterable[Row]) -> Iterator[dict[str, Any]]:
    """Join each run of examples whose sources only grow by whole blocks into one row."""
    run: list[Row] = []
    for row in rows:
        if run and not _continues(run[-1], row):
            yield _joined(run)
            run = []
        run.append(row)
    if run:
        yield _joined(run)


def _continues(earlier: Row, later: Row) -> bool:
    length = len(earlier["input_ids"])
    if later["block_ids"][length : length + 1] != [earlier["block_ids"][-1] + 1]:
        return False
    return all(later[key][:length] == earlier[key] for key in _SOURCE)


def _joined(run: Sequence[Row]) -> dict[str, Any]:
    return {
        **{key: run[-1][key] for key in _SOURCE},
        "reply_blocks": [row["block_ids"][-1] for row in run],
        "labels": [label for row in run for label in row["labels"]],
        "reply_ids": [number for number, row in enumerate(run) for _ in row["labels"]],
        "strategy_labels": [row["strategy_labels"] for row in run],
    }
