"""A toy world, in which what a message is about settles its reply's concepts."""

import json

import pytest
import torch

from esc_models import (
    DataCollatorForEctg,
    EctgForConditionalGeneration,
    EctgProcessor,
    load_empathetic_dialogues,
)
from esc_models.data.corpus import read_corpus
from esc_models.training.tiny import tiny_backbone, tiny_encoder

# "dog" leads to both "vet" and "park", so the graph alone cannot choose between them.
EXCHANGES = [
    ("My dog has a fever.", "Is the vet there?"),
    ("My dog has a ball.", "Is the park there?"),
    ("My exam is over.", "And the grade?"),
    ("My car is in a ditch.", "Is a mechanic with a truck there?"),
]
SIZES = {
    # Nearly every edge of this world is seen only twice.
    "leave_own_edges_out": False,
    "flow_size": 16,
    "utterance_layers": 1,
    "concept_layers": 1,
    "insertion_layers": 1,
    "concept_heads": 2,
    "concept_ffn_dim": 64,
    "insertion_embedding_size": 32,
    "dropout": 0.0,
    "attention_dropout": 0.0,
    "activation_dropout": 0.0,
}


@pytest.fixture(scope="session")
def toy_corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("toy")
    for split, copies in (("train", 2), ("validation", 1)):
        with (folder / f"{split}.jsonl").open("w") as file:
            for texts in [*EXCHANGES * copies, (*EXCHANGES[2], *EXCHANGES[0])]:
                roles = zip(("user", "assistant") * 2, texts, strict=False)
                messages = [{"role": role, "content": text} for role, text in roles]
                print(json.dumps({"messages": messages}), file=file)
            # A vertex needs three dialogues. These have every word, and no reply to learn.
            words = " ".join(text for exchange in EXCHANGES for text in exchange)
            for times in range(1, 3) if split == "train" else ():
                messages = [{"role": "user", "content": "so " * times + words}]
                print(json.dumps({"messages": messages}), file=file)
    return folder


@pytest.fixture(scope="session")
def backbones(toy_corpus, _empty_caches):
    dialogues = read_corpus(toy_corpus)["train"]
    return {"bart": tiny_backbone(dialogues, 0), "bert": tiny_encoder(dialogues, 0)}


@pytest.fixture(scope="session")
def toy(toy_corpus, backbones):
    """Makes an untrained model, its processor, and the validation examples as one batch."""

    def make(generator="bart", **settings):
        unfitted = EctgProcessor.from_backbone(
            backbones[generator],
            causes=None,
            encoder=backbones["bert"],
            use_graph=settings.get("use_graph", True),
        )
        processor, data = load_empathetic_dialogues(toy_corpus, unfitted)
        torch.manual_seed(0)
        if generator == "bert":
            settings |= {"decoder_layers": 1, "decoder_ffn_dim": 32}
        model = EctgForConditionalGeneration.from_backbone(
            backbones[generator], processor, **SIZES | settings
        )
        return model, processor, DataCollatorForEctg(processor)(list(data["validation"]))

    return make


@pytest.fixture(scope="session")
def learned(toy):
    """A model that has learned the toy world, and its processor. Do not change them."""
    model, processor, batch = toy(concept_dropout=0, concept_swap=0)
    optimiser = torch.optim.AdamW(model.train().parameters(), 5e-3)
    steps = 200
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, 1, 0, steps)
    for _ in range(steps):
        model(**batch).loss.backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    return model.eval(), processor


@pytest.fixture(scope="session")
def exchanges():
    return EXCHANGES
