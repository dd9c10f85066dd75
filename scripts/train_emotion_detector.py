"""Train the emotion detector that ships in the package: a LoRA adapter and a head on MiniLM.

    python scripts/train_emotion_detector.py GO_EMOTIONS_FOLDER runs/emotions

The folder holds GoEmotions as its authors publish it: train.tsv, dev.tsv, test.tsv and
emotions.txt. The scores are printed as JSON. To ship the result, copy emotion_adapter.safetensors
from the output folder to src/esc_models/knowledge.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict
from sklearn.metrics import f1_score
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    DataCollatorWithPadding,
    PreTrainedTokenizerBase,
    Trainer,
    TrainingArguments,
    set_seed,
)

from esc_models.knowledge.emotions.adapter import ADAPTER_FILE, EmotionAdapter

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LORA = {"r": 12, "lora_alpha": 24, "target_modules": ["query", "key", "value", "dense"]}


def read_split(path: Path, emotions: int, tokenizer: PreTrainedTokenizerBase) -> Dataset:
    rows = [line.split("\t") for line in path.read_text("utf-8").rstrip("\n").split("\n")]
    labels = np.zeros((len(rows), emotions), dtype=np.float32)
    for target, (_, numbers, _) in zip(labels, rows, strict=True):
        target[[int(number) for number in numbers.split(",")]] = 1
    tokens = tokenizer([row[0] for row in rows], truncation=True, max_length=64)
    return Dataset.from_dict({**tokens, "labels": labels})


def macro_f1(gold: np.ndarray, chosen: np.ndarray) -> float:
    return float(f1_score(gold, chosen, average="macro", zero_division=0))


def best_only(logits: np.ndarray) -> np.ndarray:
    return np.eye(logits.shape[1], dtype=bool)[logits.argmax(1)]


def calibrate(logits: np.ndarray, gold: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Find a shift of the head's bias from validation logits.

    Rare emotions are lifted as far as helps the single best label. Then all move together, which
    leaves that label alone, so that a logit of zero is the best threshold for several labels.
    """
    lifts = [-strength * np.log(prior) for strength in np.arange(0, 1.01, 0.05)]
    lift = max(lifts, key=lambda shift: macro_f1(gold, best_only(logits + shift)))
    shifts = [lift + offset for offset in np.arange(-5, 3, 0.05)]
    return max(shifts, key=lambda shift: macro_f1(gold, logits + shift > 0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=float, default=4)
    parser.add_argument("--bf16", action="store_true", help="faster where the hardware has it")
    options = parser.parse_args()

    set_seed(0)
    names = (options.data / "emotions.txt").read_text("utf-8").split()
    tokenizer = AutoTokenizer.from_pretrained(ENCODER)
    splits = {
        split: read_split(options.data / f"{split}.tsv", len(names), tokenizer)
        for split in ("train", "dev", "test")
    }
    gold = {split: rows.with_format("numpy")["labels"][:] > 0 for split, rows in splits.items()}
    prior = gold["train"].mean(0)

    classifier = AutoModelForSequenceClassification.from_pretrained(
        ENCODER,
        num_labels=len(names),
        problem_type="multi_label_classification",
        attention_probs_dropout_prob=0.0,
    )
    classifier.classifier.bias.data = torch.from_numpy(prior).float().logit()
    lora = LoraConfig(task_type="SEQ_CLS", **LORA)
    model = get_peft_model(classifier, lora)
    arguments = TrainingArguments(
        options.output,
        num_train_epochs=options.epochs,
        per_device_train_batch_size=64,
        learning_rate=2e-3,
        warmup_steps=0.05,
        train_sampling_strategy="group_by_length",
        bf16=options.bf16,
        use_cpu=not torch.cuda.is_available(),
        save_strategy="no",
        logging_steps=200,
    )
    collator = DataCollatorWithPadding(tokenizer, pad_to_multiple_of=4)
    Trainer(model, arguments, collator, splits["train"]).train()

    @torch.inference_mode()
    def predict(model: torch.nn.Module, split: str) -> np.ndarray:
        batches = splits[split].remove_columns("labels").iter(64)
        logits = [model.eval()(**collator(batch).to(model.device)).logits for batch in batches]
        return torch.cat(logits).float().cpu().numpy()

    shift = calibrate(predict(model, "dev"), gold["dev"], prior)
    bias = model.classifier.modules_to_save["default"].bias
    bias.data += torch.from_numpy(shift).to(bias)
    weights = {key: weight.half().cpu() for key, weight in get_peft_model_state_dict(model).items()}
    adapter = EmotionAdapter(ENCODER, names, LORA, weights)
    adapter.save(options.output / ADAPTER_FILE)

    # Score what was saved, half-precision rounding included.
    saved = adapter.classifier({})
    scores = {}
    for split in ("dev", "test"):
        logits = predict(saved, split)
        scores[split] = {
            "macro_f1": macro_f1(gold[split], logits > 0),
            "macro_f1_best_label_only": macro_f1(gold[split], best_only(logits)),
        }
    print(json.dumps(scores, indent=2))


if __name__ == "__main__":
    main()
