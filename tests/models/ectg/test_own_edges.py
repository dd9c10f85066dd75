"""A reply learns without its own edges wherever the graph was counted from it."""

import json
from dataclasses import replace

import pytest

from esc_models import (
    DataCollatorForEctg,
    EctgForConditionalGeneration,
    EctgProcessor,
    load_empathetic_dialogues,
)
from esc_models.training.reading import read_recipe

SMALL = {"concept_ffn_dim": 8, "flow_size": 8, "insertion_embedding_size": 8}


@pytest.fixture
def fresh(toy, backbones):
    """A model with the default setting, and its processor."""
    processor = toy()[1]
    model = EctgForConditionalGeneration.from_backbone(backbones["bart"], processor, **SMALL)
    return model, processor


def hidden(model, processor, folder):
    """Whether "park" is hidden from a reply that gave "ball" that edge, and from a new reply."""
    folder.mkdir()
    lines = []
    for texts in (("My dog has a ball.", "Is the park there?"), ("A ball.", "Is the park there?")):
        roles = zip(("user", "assistant"), texts, strict=True)
        lines.append(json.dumps({"messages": [{"role": r, "content": t} for r, t in roles]}))
    for split in ("train", "validation"):
        (folder / f"{split}.jsonl").write_text("\n".join(lines))
    processor, data = load_empathetic_dialogues(folder, processor)
    seen = []
    read = model.concept_decoder.read
    model.concept_decoder.read = lambda *inputs: seen.append(inputs[-1]) or read(*inputs)
    model.train()(**DataCollatorForEctg(processor)(list(data["train"])))
    [edges], [park] = seen, processor.graph.numbers(["park"])
    return (edges[:, :, park].sum(1) == 0).tolist()


def test_it_is_on_for_a_new_graph_and_in_fine_tuning_for_that_graphs_dialogues(fresh, tmp_path):
    assert read_recipe("ectg-tiny", [])[0].leave_own_edges_out
    for part in fresh:
        part.save_pretrained(tmp_path)
    processor = EctgProcessor.from_backbone(tmp_path)
    model = EctgForConditionalGeneration.from_backbone(tmp_path, processor)
    assert hidden(model, processor, tmp_path / "data") == [True, False]
    assert read_recipe("ectg-finetune", [f"--backbone={tmp_path}", "--data=x"])[
        0
    ].leave_own_edges_out


@pytest.mark.parametrize("asked", [False, True])
def test_on_a_graph_of_format_1_fine_tuning_hides_edges_only_if_asked(
    fresh, tmp_path, as_format_1, asked
):
    model, processor = fresh
    processor.knowledge = replace(processor.knowledge, graph=replace(processor.graph, sources=None))
    for part in (model, processor):
        part.save_pretrained(tmp_path)
    processor = EctgProcessor.from_backbone(as_format_1(tmp_path))
    settings = {"leave_own_edges_out": True} if asked else {}
    model = EctgForConditionalGeneration.from_backbone(tmp_path, processor, **settings)
    assert hidden(model, processor, tmp_path / "data") == [asked, asked]
    flags = [f"--backbone={tmp_path}", *(f"--{name}=yes" for name in settings)]
    assert read_recipe("ectg-cpu", flags)[0].leave_own_edges_out == asked
