"""How often a model repeats itself, says "sorry to hear", or talks like a crowd worker.

It answers the seekers of validation dialogues with its own earlier replies as the history. Scores
cannot show repetition, since their histories are people's.
"""

import argparse
import re
from itertools import pairwise

from esc_models import ConversationCache
from esc_models.cli.options import add_model_arguments, open_pipeline
from esc_models.data.corpora.crowd_talk import is_crowd_talk
from esc_models.data.corpus import hold_out, open_corpus
from esc_models.data.protocols import cut_examples

RUN = 6


def words_of(reply: str) -> list[str]:
    return re.findall(r"[\w']+", reply.lower())


def runs(reply: str) -> set[tuple[str, ...]]:
    """Its runs of six words; a shorter reply is one run."""
    words = words_of(reply)
    return {tuple(words[start : start + RUN]) for start in range(max(len(words) - RUN + 1, 1))}


def report(name: str, conversations: list[list[str]]) -> None:
    replies = [reply for conversation in conversations for reply in conversation]
    repeats = sum(
        any(runs(reply) & runs(earlier) for earlier in conversation[:turn])
        for conversation in conversations
        for turn, reply in enumerate(conversation)
    )
    openings = sum(
        words_of(earlier)[:2] == words_of(reply)[:2]
        for conversation in conversations
        for earlier, reply in pairwise(conversation)
    )
    stock = [sum(s in reply.lower() for reply in replies) for s in ("sorry to hear", "sorry")]
    counts = repeats, openings, *stock, sum(map(is_crowd_talk, replies))
    shares = (count / len(replies) for count in counts)
    print(f"| {name} | {len(replies)} |", " | ".join(f"{share:.1%}" for share in shares), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_model_arguments(parser)
    parser.add_argument("--data", help="default: the official ESConv")
    parser.add_argument("--dialogues", type=int, default=20)
    parser.add_argument("--show", action="store_true", help="print the conversations")
    options = parser.parse_args()
    support = open_pipeline(options)
    dialogues = hold_out(open_corpus(options.data, "merged"))["validation"][: options.dialogues]

    ours, people = [], []
    for dialogue in dialogues:
        messages, heard, cache = [], 0, ConversationCache()
        examples = cut_examples(dialogue, "merged")
        for example in examples:
            said = dialogue.utterances[heard : example.start]
            messages += [{"role": "user", "content": utterance.text} for utterance in said]
            [reply] = support(
                messages,
                situation=dialogue.situation,
                conversation_cache=cache,
                self_disclosure=True,
                guard=None,
            )
            text, heard = reply["generated_text"], example.stop
            messages.append({"role": "assistant", "content": text, "strategy": reply["strategy"]})
        ours.append([m["content"] for m in messages if m["role"] == "assistant"])
        people.append([example.reply for example in examples])
        if options.show:
            print(*(f"{m.get('strategy', 'seeker')}: {m['content']}" for m in messages), sep="\n")

    print('| | replies | repeats | same opening | "sorry to hear" | "sorry" | crowd talk |')
    print("|---" + "|--:" * 6 + "|")
    report("The model", ours)
    report("People", people)


if __name__ == "__main__":
    main()
