"""Makes this folder's files. Run it here, with release 0.1.0 (13afa0b) as `esc_models`.

Everything comes from the bundled model-written sample and random weights.
"""

import shutil
from pathlib import Path

import torch
from safetensors.torch import save_file

from esc_models import load_pretrained
from esc_models.cli import main
from esc_models.data.corpus import open_corpus
from esc_models.training import tiny

MESSAGES = [
    {"role": "user", "content": "I lost my job."},
    {"role": "assistant", "content": "When was that?", "strategy": "Question"},
    {"role": "user", "content": "Last week, and my dog is ill."},
]


def run(command):
    assert main(command.split()) == 0


def backbones():
    corpus = open_corpus("bundled-sample", "merged")["train"]
    texts = [u.text for dialogue in corpus for u in dialogue.utterances]
    sizes = {"layers": 1, "attention_heads": 2, "ffn_dim": 8}
    bart = {f"{side}_{key}": n for side in ("encoder", "decoder") for key, n in sizes.items()}
    bart |= {"d_model": 8, "max_position_embeddings": 256, "init_std": 0.5}
    tiny.save_random_bart(Path("bart"), tiny.learn_tokenizer(texts, 300, 1), **bart)
    bert = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
    bert |= {"intermediate_size": 8, "max_position_embeddings": 128}
    tiny.save_random_bert(Path("bert"), tiny.word_tokenizer(texts, 100), **bert)


def models():
    both = "--backbone bart --max_steps 6 --save_steps 3 --lora_rank 2 --output_dir"
    modern = "train modern-tiny --use_emotions no --use_concepts no --memory_slots 4"
    run(f"{modern} {both} paper-form")
    run(f"{modern} --turn_causal --shared_encoder --strategy_embedding {both} turn-causal")
    small = "--flow_size 4 --concept_ffn_dim 8 --insertion_embedding_size 8"
    run(f"train ectg-tiny --use_spans no --encoder bert {small} {both} ectg")
    logits = {}
    for name in ("paper-form", "turn-causal", "ectg"):
        model, processor = load_pretrained(name)
        inputs = processor(MESSAGES, return_tensors="pt")
        with torch.no_grad():
            logits[name] = model(**inputs, decoder_input_ids=torch.tensor([[2, 0, 40]])).logits
    save_file(logits, "logits.safetensors")


def study():
    for name in ("paper-form", "turn-causal"):
        short = '--decoding {"max_new_tokens":4} --limit 8 --dtype float32'
        run(f"evaluate {name} --data bundled-sample {short} --output_dir scores/{name}")
        Path("scores", name, "report.html").unlink()
    run("rate sheets scores/paper-form scores/turn-causal --sample 3 --raters 2 --output_dir study")


def tidy():
    """Without what no test reads, and with paths that start in this folder."""
    for path in Path().glob("*/checkpoint-*"):
        if path != Path("turn-causal/checkpoint-3"):
            shutil.rmtree(path)
    for path in (*Path().rglob("README.md"), *Path().rglob("training_args.bin")):
        path.unlink()
    for path in Path().rglob("*.json"):
        path.write_text(path.read_text().replace(f"{Path.cwd()}/", ""))


torch.manual_seed(0)
backbones()
models()
study()
tidy()
