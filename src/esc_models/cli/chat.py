"""Talk to a model in the terminal."""

import argparse
import sys
from collections.abc import Iterator
from typing import Any

from esc_models.cli.options import add_disclosure_argument, add_model_arguments, open_pipeline
from esc_models.core.errors import InputError
from esc_models.data.dialogue import parse_text

_WELCOME = "{notice}\n{steering}, /reset starts again, /quit ends."
_STRATEGY = "/strategy NAME forces a strategy, /strategy frees it"
_CONCEPTS = "/concepts WORD... forces concepts, /concepts frees them"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("--situation", metavar="TEXT", help="what the conversation is about")
    parser.add_argument("--strategy", metavar="NAME", help="force this strategy")
    add_disclosure_argument(parser)


def run(options: argparse.Namespace) -> None:
    from esc_models.serving.safety.disclosure import NOTICE

    parse_text(options.situation or "", "--situation")
    support = open_pipeline(options)
    strategy, concepts = options.strategy, None
    steering = _CONCEPTS if support.processor.takes_concepts else _STRATEGY
    welcome = _WELCOME.format(notice=NOTICE, steering=steering)
    support.model.check_strategy(strategy)
    print(welcome, file=sys.stderr)
    messages: list[dict[str, Any]] = []
    ongoing = {
        "situation": options.situation,
        "conversation_cache": support.model.new_conversation_cache(),
    }
    ongoing["self_disclosure"] = options.self_disclosure
    for line in _typed_lines():
        command, _, name = line.partition(" ")
        try:
            if line in ("/quit", "/exit"):
                return
            if line == "/reset":
                messages = []
            elif command == "/strategy":
                support.model.check_strategy(name or None)
                strategy = name or None
            elif command == "/concepts" and support.processor.takes_concepts:
                words = name.replace(",", " ").split() or None
                concepts = support.processor.forced(words).get("concepts")
            elif command[0] == "/" and command[1:].isalpha() and not name:
                print(welcome, file=sys.stderr)
            else:
                asked = [*messages, {"role": "user", "content": line}]
                reply = support(asked, strategy=strategy, concepts=concepts, **ongoing)[0]
                text = reply["generated_text"]
                messages = [
                    *asked,
                    {"role": "assistant", "content": text, "strategy": reply["strategy"]},
                ]
                print(f"supporter: {text}", flush=True)
                if not reply["stand_in"]:
                    print(_reasons(reply, len(asked) - 1), file=sys.stderr)
        except InputError as error:
            print(error, file=sys.stderr)  # and the conversation so far is kept


def _typed_lines() -> Iterator[str]:
    while True:
        if sys.stdin.isatty():
            print("you: ", end="", file=sys.stderr, flush=True)
        line = sys.stdin.buffer.readline().decode(errors="replace")
        if not line:
            return
        if line.strip():
            yield line.strip()


def _reasons(reply: dict[str, Any], message: int) -> str:
    edges = [f"{edge['head']} -> {edge['tail']}" for edge in reply.get("transitions", ())]
    parts = {
        "strategy": [reply["strategy"]] if reply["strategy"] else [],
        "emotion": reply["emotions"][-1:],
        "cause": [repr(c["text"]) for c in reply.get("causes", ()) if c["message"] == message],
        "concepts": edges or reply["concepts"],
    }
    reasons = (f"{name}: {', '.join(items)}" for name, items in parts.items() if items)
    return f"  ({'; '.join(reasons)})"
