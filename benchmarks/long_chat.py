"""Seconds per reply at turn 50 and at turn 500 of a chat, with the model loaded as `chat` loads it.

A turn is a message and its reply. The history is a corpus's messages, no two alike. It grows by
a turn between replies, and the two chats take turns, so that a busy spell slows both.
"""

import argparse
import time
from collections.abc import Iterator
from itertools import cycle, islice
from statistics import mean
from typing import Any

from esc_models import ConversationCache, CrisisGuard
from esc_models.cli.options import add_model_arguments, open_pipeline, positive
from esc_models.data.conversation import parse_messages
from esc_models.data.corpus import open_corpus
from esc_models.data.dialogue import Utterance
from esc_models.models.modern.benchmark import REPLY_TOKENS

TURNS = (50, 500)


def chat(support: Any, utterances: Iterator[Utterance], turns: int) -> Iterator[float]:
    """The seconds of each reply after the one at `turns`, which has all the history to read."""
    messages: list[dict[str, Any]] = []
    options = dict.fromkeys(("min_new_tokens", "max_new_tokens"), REPLY_TOKENS)
    options |= {"conversation_cache": ConversationCache(), "guard": None}
    for number, u in enumerate(utterances):
        role = "assistant" if number % 2 else "user"
        messages.append({"role": role, "content": f"{u.text} {turns}-{number}"})
        if role == "user" and number >= 2 * turns - 2:
            start = time.perf_counter()
            # Apart, since a quick fixed reply must not pass for the model's.
            CrisisGuard().decide(parse_messages(messages))
            support(messages, **options)
            if number >= 2 * turns:
                yield time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_arguments(parser)
    parser.add_argument("--data", help="default: the official ESConv")
    parser.add_argument("--replies", type=positive, default=25, help="timed at each length")
    options = parser.parse_args()
    dialogues = next(iter(open_corpus(options.data, "merged").values()))
    utterances = [u for dialogue in dialogues for u in dialogue.utterances]
    support = open_pipeline(options)
    # Both chats end in the same words, so that only the length of their history differs.
    chats = [
        chat(support, islice(cycle(utterances), 2 * (max(TURNS) - turns), None), turns)
        for turns in TURNS
    ]
    times = islice(zip(*chats, strict=True), options.replies)
    short, long = map(mean, zip(*times, strict=True))
    print("| model | seconds at turn 50 | at turn 500 | ratio |\n|---|--:|--:|--:|")
    print(f"| {options.model} | {short:.3f} | {long:.3f} | {long / short:.2f} |")


if __name__ == "__main__":
    main()
