"""Print a model's replies to a few model-written conversations, each with its reasons.

python examples/talk.py runs/demo
"""

import argparse
import json
from pathlib import Path

from transformers import pipeline

import esc_models  # noqa: F401  (registers the task)

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="a checkpoint's folder or Hub name")
support = pipeline("emotional-support", model=parser.parse_args().model)

for line in Path(__file__).with_name("conversations.jsonl").read_text("utf-8").splitlines():
    conversation = json.loads(line)
    [reply] = support(conversation)
    print()
    for message in conversation["messages"]:
        print("seeker:   " if message["role"] == "user" else "supporter:", message["content"])
    print("reply:    ", reply["generated_text"])
    print("strategy: ", reply["strategy"], "(forced)" if "strategy" in conversation else "")
    print("emotions: ", ", ".join(reply["emotions"]))
    print("concepts: ", ", ".join(reply["concepts"]))
