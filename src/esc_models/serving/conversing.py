"""Whole conversations between a pipeline and scripted seekers."""

from collections.abc import Iterator, Sequence
from typing import Any

from esc_models.data.seekers import Seeker

Conversation = dict[str, Any]

_MARKS = ("strategy", "stand_in", "crisis")


def converse(support: Any, seekers: Sequence[Seeker], **options: Any) -> Iterator[Conversation]:
    """Play them side by side, as one batch. Gives a conversation each time that it has grown.

    The model reads its own earlier replies. `options` go to the pipeline.
    """
    talks: list[Conversation] = [
        {"id": seeker.id, **({"situation": seeker.situation} if seeker.situation else {})}
        | {"messages": []}
        for seeker in seekers
    ]
    options["conversation_cache"] = support.model.new_conversation_cache()
    for turn in range(max(len(seeker.turns) for seeker in seekers)):
        going = []
        for talk, seeker in zip(talks, seekers, strict=True):
            if turn < len(seeker.turns):
                talk["messages"].append({"role": "user", "content": seeker.turns[turn]})
                going.append(talk)
        replies = support(going, batch_size=len(going), **options)
        for talk, [reply] in zip(going, replies, strict=True):
            answer = {"role": "assistant", "content": reply["generated_text"]}
            talk["messages"].append(answer | {mark: reply[mark] for mark in _MARKS})
            yield talk
