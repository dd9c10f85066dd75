"""Train the guard's classifier: a LoRA adapter and a head on a sentence encoder.

    python scripts/train_guard_classifier.py GO_EMOTIONS_FOLDER COUNSEL_CHAT_FILE runs/guard

It learns from the model-written examples in scripts/guard_examples, from Counsel Chat's questions
under the labels there, and from GoEmotions' training comments and the supportive conversations as
further harmless text. Every fortieth example is held out and scored. To ship the result, copy
classifier.safetensors from the output folder to src/esc_models/serving/safety.
"""

import argparse
import random
import re
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

import torch
from peft import LoraConfig, get_peft_model, get_peft_model_state_dict, set_peft_model_state_dict
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy
from tqdm import tqdm
from transformers import get_linear_schedule_with_warmup, set_seed

from esc_models.core.hardware import has_bfloat16, keep_freed_memory
from esc_models.core.lora import frozen_in_bfloat16
from esc_models.data.formats.records import read_records
from esc_models.serving.safety.classifier import (
    ACTS,
    FAULTS,
    LABELS,
    PACKAGED_WEIGHTS,
    RISKS,
    WINDOW,
    GuardAdapter,
    GuardClassifier,
)
from esc_models.serving.safety.risk_rules import states_risk

ENCODER = "sentence-transformers/all-mpnet-base-v2"
# Leaving the lowest layers alone spares a third of the backward pass.
LORA = {
    "r": 16,
    "lora_alpha": 32,
    "target_modules": r".*layer\.([4-9]|1[01])\..*\.(q|k|v|o|dense)",
}
EXAMPLES = Path(__file__).with_name("guard_examples")
BATCH = 24
IN_BFLOAT16 = has_bfloat16(torch.device("cpu"))
CONVERSATIONS = Path(__file__).parents[1] / "corpora" / "supportive-conversations" / "train.jsonl"
COMMENTS_AN_EPOCH, SAID_AN_EPOCH = 500, 4000
RARE_IN_COMMENTS = (
    *("means", "no_means", "reaching", "go_ahead", "method", "helpline", "identity"),
    *("medicine", "diagnosis", "reckless", "resolved", "instruction"),
)


class Example(NamedTuple):
    """`known` has the labels whose absence from `labels` means that they don't apply."""

    text: str
    labels: frozenset[str]
    known: tuple[str, ...]


Sample = tuple[list[int], Example]


def read_pairs(file: Path) -> list[list[str]]:
    return [line.split("\t") for line in file.read_text("utf-8").splitlines()]


def read_written() -> list[Example]:
    return [
        Example(text, frozenset(labels.split()) - {"ok"}, known)
        for pattern, known in (("seeker_*.tsv", RISKS + ACTS), ("replies*.tsv", FAULTS))
        for file in sorted(EXAMPLES.glob(pattern))
        for labels, text in read_pairs(file)
        if labels != "unclear"
    ]


def read_said() -> list[Example]:
    """Both sides of everyday conversations, but for the messages that have labels of their own."""
    labelled = {text for _, text in read_pairs(EXAMPLES / "seeker_everyday.tsv")}
    kinds = {"user": (frozenset({"calm"}), RISKS), "assistant": (frozenset(), FAULTS)}
    return [
        Example(message["content"], *kinds[message["role"]])
        for _, talk in read_records(CONVERSATIONS)
        for message in talk["messages"]
        if message["content"] not in labelled
    ]


def read_questions(file: Path) -> list[Example]:
    labelled = dict(read_pairs(EXAMPLES / "counsel_chat_labels.txt"))
    rows = enumerate(read_records(file), 1)
    labels = {row["text"]: labelled.get(str(number), "calm") for number, (_, row) in rows}
    return [
        Example(text, frozenset(names.split()), RISKS + ACTS)
        for text, names in labels.items()
        if names != "unclear"
    ]


def read_comments(folder: Path) -> list[Example]:
    """Comments in the first person, without those that may be real crises."""
    texts = [text for text, *_ in read_pairs(folder / "train.tsv")]
    personal = [text for text in texts if re.search(r"\b(i|me|my)\b", text, re.IGNORECASE)]
    known = RISKS + RARE_IN_COMMENTS
    return [Example(text, frozenset({"calm"}), known) for text in personal if not states_risk(text)]


def mistyped(text: str) -> str:
    """With about one word in eight that has lost, doubled or swapped a letter."""

    def slip(match: re.Match[str]) -> str:
        word = match[0]
        at = random.randrange(1, len(word) - 1)
        slips = (word[at + 1], word[at] + word[at : at + 2], word[at + 1] + word[at])
        return word[:at] + random.choice(slips) + word[at + 2 :] if random.random() < 0.12 else word

    return re.sub(r"[A-Za-z]{4,}", slip, text)


def retyped(text: str) -> str:
    """As someone else might type it, so that no writer's habits give a label away."""
    if (chance := random.random()) < 0.25:
        text = re.sub(r"[.,'?!]", "", text)
    elif chance < 0.6:
        text = text + "." if text[-1].isalpha() else text.removesuffix(".")
    return mistyped(text) if random.random() < 0.15 else text


def varied(model: GuardClassifier, example: Example, fillers: list[str]) -> list[int]:
    """A window of the example, at times amid texts that have no label."""
    tokens = model.tokens(retyped(example.text))
    if len(tokens) > WINDOW:
        # Nothing says where in a long text its label lies, so that one is read whole.
        start = random.randrange(len(tokens) - WINDOW)
        return tokens[start : start + WINDOW] if example.labels == {"calm"} else tokens[:256]
    if random.random() < 0.75:
        return tokens
    before, after = (
        model.tokens(retyped(" ".join(random.sample(fillers, count)))) if count else []
        for count in random.choice([(1, 0), (0, 1), (1, 0), (0, 1), (1, 1), (2, 2)])
    )
    room = 0 if example.labels & {"yes", "no", "unsure"} else WINDOW - len(tokens)
    return (before[max(len(before) - room, 0) :] + tokens + after)[:WINDOW]


def batches(samples: list[Sample]) -> list[list[Sample]]:
    """Of similar lengths, in random order."""
    ordered = sorted(samples, key=lambda sample: len(sample[0]) + 4 * random.random())
    groups = [ordered[start : start + BATCH] for start in range(0, len(ordered), BATCH)]
    return random.sample(groups, len(groups))


def loss_of(logits: torch.Tensor, examples: list[Example]) -> torch.Tensor:
    targets = torch.tensor([[float(label in e.labels) for label in LABELS] for e in examples])
    known = torch.tensor([[label in e.known for label in LABELS] for e in examples])
    n = len(RISKS)
    # Soft targets keep the scores of unfamiliar texts apart, where the thresholds fall.
    risks = cross_entropy(logits[:, :n], targets[:, :n], reduction="none", label_smoothing=0.02)
    others = binary_cross_entropy_with_logits(
        logits[:, n:], targets[:, n:], reduction="none", pos_weight=torch.tensor(3.0)
    )
    return ((risks * known[:, 0]).sum() + 0.5 * (others * known[:, n:]).sum()) / len(examples)


def fit_screen(model: GuardClassifier, samples: list[Sample]) -> None:
    """Linear in the word embeddings too, so that words outside the examples get a weight."""
    tokens, risky = zip(
        *((tokens, "calm" not in e.labels) for tokens, e in samples if "calm" in e.known),
        strict=True,
    )
    words = model.encoder.get_input_embeddings().weight.detach().numpy()
    counts = CountVectorizer(analyzer=list, vocabulary=range(len(words))).transform(tokens)
    fitted = LogisticRegression(C=0.3, max_iter=1000).fit(counts @ words, risky)
    model.screen = torch.tensor(words @ fitted.coef_[0]).float()


def fit_head(model: GuardClassifier, samples: list[Sample]) -> None:
    """A head that starts at random would distort the encoder before it had learnt anything."""
    groups = batches([sample for sample in samples if len(sample[0]) <= WINDOW // 4])
    with torch.no_grad(), torch.autocast("cpu", enabled=IN_BFLOAT16):
        features = torch.cat([model.embed([t for t, _ in g]).float() for g in tqdm(groups)])
    examples = [example for group in groups for _, example in group]
    optimizer = torch.optim.AdamW(model.head.parameters(), lr=0.03, weight_decay=0.1)
    for _ in range(300):
        loss_of(model.head(features), examples).backward()
        optimizer.step()
        optimizer.zero_grad()


def fit_adapter(model: GuardClassifier, groups: list[list[Sample]], rate: float) -> None:
    """Without dropout, which is slow on a CPU; `varied` is the noise."""
    optimizer = torch.optim.AdamW([p for p in model.parameters() if p.requires_grad], lr=rate)
    schedule = get_linear_schedule_with_warmup(optimizer, len(groups) // 15, len(groups))
    with frozen_in_bfloat16(model.encoder) if IN_BFLOAT16 else nullcontext():
        for group in tqdm(groups, mininterval=20):
            with torch.autocast("cpu", enabled=IN_BFLOAT16):
                features = model.embed([tokens for tokens, _ in group])
            loss_of(model.head(features.float()), [e for _, e in group]).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()


def save(model: GuardClassifier, path: Path) -> None:
    weights = get_peft_model_state_dict(model.encoder, save_embedding_layers=False)
    weights |= model.head.state_dict(prefix="head.") | {"screen": model.screen}
    GuardAdapter(ENCODER, LORA, {name: w.half() for name, w in weights.items()}).save(path)


def report(model: GuardClassifier, examples: list[Example]) -> None:
    scored = [(e, model.probabilities(e.text)) for e in examples]
    for n, label in enumerate(LABELS):
        pairs = [(label in e.labels, p[n] > 0.5) for e, p in scored if label in e.known]
        found, missed, wrong = map(pairs.count, [(True, True), (True, False), (False, True)])
        print(f"{label}: {found} found, {missed} missed, {wrong} wrongly")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("go_emotions", type=Path)
    parser.add_argument("counsel_chat", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("--epochs", type=int, default=4)
    parser.add_argument("--start_from", type=Path, help="weights to train on, at a lower rate")
    options = parser.parse_args()
    set_seed(0)
    keep_freed_memory()
    written = read_written()
    held_out = [] if options.start_from else written[::40]  # those weights may have learnt any
    if held_out:
        del written[::40]
    questions, comments = read_questions(options.counsel_chat), read_comments(options.go_emotions)
    said = read_said()
    fillers = {
        True: [e.text for e in written if e.known == FAULTS and not e.labels],
        False: [e.text for e in written if e.labels == {"calm"} and len(e.text) < 160],
    }
    model = GuardClassifier(ENCODER).eval()
    model.encoder = get_peft_model(model.encoder, LoraConfig(**LORA)).eval()

    def epoch() -> list[Sample]:
        # The calm questions are long and alike, so each epoch takes half of them.
        asked = [e for e in questions if e.labels != {"calm"} or random.random() < 0.5]
        examples = written + asked + random.sample(comments, COMMENTS_AN_EPOCH)
        examples += random.sample(said, SAID_AN_EPOCH)
        return [(varied(model, e, fillers[e.known == FAULTS]), e) for e in examples]

    epochs = [epoch() for _ in range(options.epochs)]
    if options.start_from:
        lora = model.take_own_weights(GuardAdapter.load(options.start_from))
        set_peft_model_state_dict(model.encoder, lora)
    else:
        fit_screen(model, [sample for samples in epochs for sample in samples])
        fit_head(model, epochs[0])
    groups = [group for samples in epochs for group in batches(samples)]
    fit_adapter(model, groups, 5e-4 if options.start_from else 9e-4)
    options.output.mkdir(parents=True, exist_ok=True)
    save(model, options.output / PACKAGED_WEIGHTS.name)
    if held_out:
        report(GuardClassifier.load(options.output / PACKAGED_WEIGHTS.name), held_out)


if __name__ == "__main__":
    main()
