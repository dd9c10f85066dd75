"""What a model's processor makes of a corpus: how much it cuts, and one example in full."""

import argparse
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tqdm import tqdm
from transformers.utils.logging import disable_progress_bar

from esc_models.core.loading import checkpoint_spec
from esc_models.data.corpora.crowd_talk import crowd_talk_in
from esc_models.data.dialogue import Dialogue
from esc_models.data.protocols import Example, as_read, cut_examples
from esc_models.training.reading import read_recipe


@dataclass
class Preview:
    """
    Args:
        notes: Where training will differ from what is shown.
    """

    processor: Any
    protocol: str
    notes: list[str]

    def truncation(self, dialogues: Sequence[Dialogue]) -> dict[str, int]:
        """An example's history is the messages before its reply, and any situation as one more."""
        counts = Counter[str]()
        for dialogue in tqdm(dialogues, desc="Measuring", delay=3, leave=False):
            if not (examples := cut_examples(dialogue, self.protocol)):
                continue
            stops = [example.start for example in examples]
            read = as_read(dialogue, self.protocol)
            for stop, kept in zip(stops, self.processor.kept_messages(read, stops), strict=True):
                messages = stop + bool(dialogue.situation)
                counts.update(messages=messages, messages_lost=messages - kept)
                counts.update(histories_cut=int(kept < messages))
            replies = self.processor.reply_lengths([example.reply for example in examples])
            counts["replies_cut"] += sum(n > self.processor.max_reply_length for n in replies)
        return {k: counts[k] for k in ("histories_cut", "messages", "messages_lost", "replies_cut")}

    def show(self, example: Example) -> dict[str, Any]:
        processor, decode = self.processor, self.processor.tokenizer.decode
        context = as_read(Dialogue(example.context, example.dialogue.situation), self.protocol)
        [row] = processor.prepare([context])
        reply = processor.encode_reply(example)
        return {
            "id": example.id,
            "origin": example.dialogue.origin,
            "input": decode(row["input_ids"], clean_up_tokenization_spaces=False),
            "input_ids": row["input_ids"],
            "target": decode(reply["labels"], clean_up_tokenization_spaces=False),
            "labels": reply["labels"],
        } | processor.describe(row | reply)


def open_recipe(name: str, options: argparse.Namespace) -> Any:
    given = {flag: getattr(options, flag) for flag in ("conceptnet", "max_source_length")}
    flags = [f"--{flag}={value}" for flag, value in given.items() if value is not None]
    return read_recipe(name, [*flags, "--output_dir=unused", "--use_cpu"])[0]


def preview_checkpoint(
    name: str, conceptnet: str | None, train: Sequence[Dialogue], protocol: str
) -> Preview:
    """As training from it would read the corpus. No weights of the model are loaded."""
    disable_progress_bar()
    return Preview(checkpoint_spec(name).processor.preview(name, conceptnet, train), protocol, [])


def preview_recipe(
    recipe: Any, conceptnet: str | None, train: Sequence[Dialogue], protocol: str
) -> Preview:
    """Without what would first have to be trained, or downloaded unasked."""
    disable_progress_bar()
    if recipe.fine_tunes:
        preview = preview_checkpoint(
            recipe.backbone, getattr(recipe, "conceptnet", None), train, protocol
        )
    else:
        processor, notes = recipe.with_backbones(train, seed=42).preview(train, bool(conceptnet))
        preview = Preview(processor, protocol, notes)
    if recipe.skip_crowd_talk and (skipped := len(crowd_talk_in(train, protocol))):
        preview.notes.append(
            f"Training replies that look like crowd workers' talk of their task: {skipped:,}. "
            "They are not learned unless you train with --skip_crowd_talk false."
        )
    return preview
