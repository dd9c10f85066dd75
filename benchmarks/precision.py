"""A model's validation perplexity and decoding time with float32, bf16 and int8 weights."""

import argparse
import time

import torch
from transformers import BatchFeature

from esc_models import load_pretrained
from esc_models.core.inference import pack_for_inference
from esc_models.data.corpus import hold_out, open_corpus
from esc_models.data.loading import encode_split


def in_precision(name: str, precision: str) -> torch.nn.Module:
    model, _ = load_pretrained(name, dtype="bfloat16" if precision == "bfloat16" else "float32")
    pack_for_inference(model, precision == "int8")
    return model


@torch.inference_mode()
def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("--data", help="default: the official ESConv")
    parser.add_argument("--dialogues", type=int, default=30)
    options = parser.parse_args()
    _, processor = load_pretrained(options.model)
    dialogues = hold_out(open_corpus(options.data, "merged"))["validation"][: options.dialogues]
    rows = encode_split("validation", dialogues, processor, "merged", packed=True)
    inputs = processor("I lost my job and I can't sleep.", return_tensors="pt")

    print("| weights | perplexity | seconds for 28 tokens |\n|---|--:|--:|")
    for precision in ("float32", "bfloat16", "int8"):
        model = in_precision(options.model, precision)
        loss = tokens = 0
        for row in rows:
            out = model(**BatchFeature(processor.collate([row]), "pt"))
            loss, tokens = loss + out.reply_losses.sum(), tokens + out.reply_lengths.sum()
        times = []
        for _ in range(5):
            start = time.perf_counter()
            model.generate(**inputs, min_new_tokens=28, max_new_tokens=28)
            times.append(time.perf_counter() - start)
        print(f"| {precision} | {torch.exp(loss / tokens):.2f} | {min(times):.2f} |")


if __name__ == "__main__":
    main()
