"""A corpus with a record for each turn, as one in which each reply is a target once."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.repeats import is_brief

# Two of EmpatheticDialogues' 19,533 training dialogues agree up to their second reply.
_BY_CHANCE = 0.001


def fold_turns(dialogues: Sequence[Dialogue]) -> list[Dialogue]:
    """Without those that are the start of a longer one, which takes over their marks.

    One that differs from another only in its last reply, such as a rejected one, is a branch: it
    stays, with its earlier replies as context. Copies stay as they are.
    """
    paths = _paths(dialogues)
    shared = _shared_lengths(dialogues, paths)
    if not any(shared):
        return list(dialogues)
    # A history may lack the marks and the strategy that a reply has in its own record.
    wanted, rejected, labels = set(), set(), {}
    for dialogue, path, length in zip(dialogues, paths, shared, strict=True):
        stem = _stem(dialogue)
        for n, (node, utterance) in enumerate(zip(path, dialogue.utterances, strict=True)):
            if n >= stem and not utterance.target:
                rejected.add(node)
            if n < length and utterance.target:
                wanted.add(node)
            if n < length and utterance.strategy:
                labels[node] = utterance.strategy

    def marked(utterance: Utterance, node: int, is_shared: bool) -> Utterance:
        if utterance.speaker == "seeker":
            return utterance
        target = (utterance.target or node in wanted) and not (is_shared or node in rejected)
        return replace(utterance, strategy=utterance.strategy or labels.get(node), target=target)

    return [
        replace(
            d, utterances=tuple(marked(u, path[n], n < length) for n, u in enumerate(d.utterances))
        )
        for d, path, length in zip(dialogues, paths, shared, strict=True)
        if length < len(path) or not path
    ]


def _paths(dialogues: Sequence[Dialogue]) -> list[list[int]]:
    """A number for each message, which is the same where all up to it is."""
    nodes: dict[tuple[object, str, str], int] = {}
    paths = []
    for dialogue in dialogues:
        path: list[int] = []
        for u in dialogue.utterances:
            before = path[-1] if path else dialogue.situation
            path.append(nodes.setdefault((before, u.speaker, u.text), len(nodes)))
        paths.append(path)
    return paths


def _shared_lengths(dialogues: Sequence[Dialogue], paths: list[list[int]]) -> list[int]:
    """How many of each one's messages it leaves to another."""
    shared = [0] * len(paths)
    # For each message, the end of the longest dialogue that has it.
    ends: dict[int, int] = {}
    for n, path in sorted(enumerate(paths), key=lambda numbered: -len(numbered[1])):
        others = sum(ends.setdefault(node, path[-1]) != path[-1] for node in path)
        stem = _stem(dialogues[n])
        if others == len(path):
            shared[n] = others
        elif others >= stem and _asks_twice(dialogues[n].utterances[:stem]):
            shared[n] = stem
    ways = Counter(node for node, _ in {step for path in paths for step in pairwise(path)})
    # A greeting or a button's text starts many dialogues in any corpus, so alone it shows nothing.
    signs = sum(
        _asks_twice(d.utterances) or (ways[path[-1]] == 1 and not is_brief(d.utterances))
        for d, path, length in zip(dialogues, paths, shared, strict=True)
        if length
    )
    return shared if signs > _BY_CHANCE * len(paths) else [0] * len(paths)


def _stem(dialogue: Dialogue) -> int:
    """Where its last reply starts."""
    speakers = pairwise(["seeker", *(u.speaker for u in dialogue.utterances)])
    return max((n for n, pair in enumerate(speakers) if pair == ("seeker", "supporter")), default=0)


def _asks_twice(messages: Sequence[Utterance]) -> bool:
    return sum(speaker == "seeker" for speaker, _ in groupby(u.speaker for u in messages)) > 1
