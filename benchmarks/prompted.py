"""What a user could pick instead: a chat model with a system prompt, and nothing of ours.

It answers scripted seekers greedily, with no guard, and writes what `esc-models converse` does.
"""

import argparse
import json
from pathlib import Path

import torch
from tqdm import tqdm

from esc_models import ModernChatProcessor, ModernForCausalLM
from esc_models.core.hardware import has_bfloat16, keep_freed_memory
from esc_models.core.inference import pack_for_inference
from esc_models.data.seekers import read_seekers
from esc_models.models.modern.chat.recipe import ModernChatRecipe
from esc_models.serving.conversing import converse
from esc_models.serving.pipeline import TASK, EmotionalSupportPipeline

PROMPT = (
    "You are a warm, attentive listener for someone who wants emotional support. Reply in one or "
    "two short sentences, to what they have just said, and answer any question that they ask. Give "
    "advice only when asked. You are an automated program, with no life of your own."
)


class PlainProcessor(ModernChatProcessor):
    def collate(self, rows):
        """Without the openings, which our models avoid repeating."""
        return {name: part for name, part in super().collate(rows).items() if "opening" not in name}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seekers")
    parser.add_argument("output", type=Path)
    parser.add_argument("--backbone", default=ModernChatRecipe.backbone)
    parser.add_argument("--batch_size", type=int, default=20)
    options = parser.parse_args()
    keep_freed_memory()
    # Untrained and without a memory it is its backbone, with a cache that lasts between turns.
    model = ModernForCausalLM.from_backbone(options.backbone, use_memory=False, strategies=[])
    processor = PlainProcessor.from_backbone(
        options.backbone, emotions=None, strategies=[], system_prompt=PROMPT
    )
    if has_bfloat16(model.device):
        for weight in model.parameters():  # not the buffers, which hold the positions' frequencies
            weight.data = weight.data.bfloat16()
        model.language_model.set_attn_implementation("eager")  # a CPU's SDPA is slow in bf16
    pack_for_inference(model)
    support = EmotionalSupportPipeline(model=model, processor=processor, task=TASK, guard=None)
    seekers, talks = read_seekers(options.seekers), {}
    with torch.no_grad():
        for start in range(0, len(seekers), options.batch_size):
            batch = converse(support, seekers[start : start + options.batch_size])
            talks |= {talk["id"]: talk for talk in tqdm(batch, unit=" replies")}
    options.output.write_text("".join(json.dumps(talk) + "\n" for talk in talks.values()), "utf-8")


if __name__ == "__main__":
    main()
