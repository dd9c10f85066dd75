"""`train` on a team's own few dialogues: from a plain backbone, and from our checkpoints."""

import json
from itertools import cycle
from pathlib import Path

import pytest
import torch
from torch.testing import assert_close
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, pipeline

from esc_models import (
    CauseExtractor,
    DataCollatorForEctg,
    EctgForConditionalGeneration,
    EctgProcessor,
    InputError,
    load_esconv,
    load_pretrained,
)
from esc_models.cli import main
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES, SAMPLE_GRAPH
from esc_models.data.corpus import read_corpus
from esc_models.training.reading import read_recipe

DIALOGUES = read_corpus(SAMPLE_DIALOGUES)["train"]
SHORT = '--decoding={"max_new_tokens": 4, "num_beams": 1, "min_new_tokens": 0}'
ODD = ["Greeting", "</s>", "a, b|c", "提问 🙂", "007", "x" * 300]


def corpus(folder, names, dialogues=4):
    """The sample's first dialogues, whose replies take `names` in turn."""
    labels, path = cycle(names), folder / "ours.jsonl"
    with path.open("w") as file:
        for dialogue in DIALOGUES[:dialogues]:
            messages = [
                {"role": u.speaker, "content": u.text}
                | ({"strategy": next(labels)} if u.speaker == "supporter" else {})
                for u in dialogue.utterances
            ]
            print(json.dumps({"messages": messages}), file=file)
    return path


def train(recipe, data, *flags):
    run = data.with_name("run")
    assert main(["train", recipe, f"--data={data}", f"--output_dir={run}", SHORT, *flags]) == 0
    return run


def score_and_open(run, data):
    flags = [f"--data={data}", f"--output_dir={run}-scores", "--split=validation", "--limit=3"]
    assert main(["evaluate", str(run), *flags]) == 0
    scores = json.loads(run.with_name("run-scores").joinpath("metrics.json").read_text())
    assert scores["perplexity"] > 1
    return scores, pipeline("emotional-support", model=str(run))


@pytest.mark.parametrize(
    ("names", "dialogues", "form"),
    [
        (["Only"], 2, "modern-tiny"),
        ([*ODD, *(f"Move {n}" for n in range(24)), "GREETING"], 14, "modern-cpu"),
        (["Question", None], 4, "modern-cpu"),
        ([None], 2, "modern-tiny"),
        ([None], 2, "modern-cpu"),
    ],
    ids=["one", "thirty", "partly labelled", "unlabelled", "unlabelled and turn-causal"],
)
def test_modern_trains_scores_and_replies_with_any_names(
    names, dialogues, form, backbone, tmp_path
):
    data = corpus(tmp_path, names, dialogues)
    flags = ["--use_emotions=no", "--use_concepts=no", "--max_steps=1", f"--backbone={backbone}"]
    scores, support = score_and_open(train(form, data, *flags), data)
    named = set(names) - {None, "GREETING"}
    assert ("strategy_accuracy" in scores) == bool(named)
    [reply] = support("I lost my job.")
    assert reply["strategy_scores"].keys() == named
    assert reply["strategy"] in (named or {None})
    for name in named & {"Only", *ODD}:
        assert support("I lost my job.", strategy=name)[0]["strategy"] == name
    if not named:
        with pytest.raises(InputError, match="named no strategy"):
            support("I lost my job.", strategy="Question")


def test_ectg_goes_without_a_graph_when_the_dialogues_give_none(tmp_path, caplog):
    data = corpus(tmp_path, [*ODD, None], dialogues=2)
    _, support = score_and_open(train("ectg-tiny", data, "--use_spans=no", "--max_steps=1"), data)
    assert "too few to give a graph" in caplog.text
    assert support("I lost my job.")[0]["transitions"] == []
    assert not support.model.config.use_graph


def test_a_tables_own_names_come_from_flags_and_from_a_yaml_recipe(tmp_path):
    rows = (f"{n};Caller;I feel low.;\n{n};Agent;Since when?;Probe\n" for n in range(2))
    (tmp_path / "log.csv").write_text("Call;Who;Said;Move\n" + "".join(rows))
    (tmp_path / "ours.yaml").write_text(
        "backbone: tiny-random\nuse_emotions: no\nuse_concepts: no\nmax_steps: 1\nbf16: yes\n"
        "dialogue_column: call\nspeaker_column: who\nseeker_role: caller\n"
    )
    flags = ["--text_column=said", "--strategy_column=move", "--supporter_role=agent"]
    run = train(str(tmp_path / "ours.yaml"), tmp_path / "log.csv", *flags)
    assert load_pretrained(run)[0].config.strategies == ["Probe"]


def test_labels_that_cannot_serve_get_one_line(tmp_path, refusal):
    command = ["train", "modern-tiny", "--output_dir", tmp_path / "run", "--data"]
    by_accuracy = "--metric_for_best_model=strategy_accuracy"
    assert "no validation reply has" in refusal(*command, corpus(tmp_path, [None]), by_accuracy)
    messages = [{"role": "assistant", "content": "Hi", "strategy": f"{n}"} for n in range(257)]
    (tmp_path / "free.jsonl").write_text(f"{json.dumps({'messages': messages})}\n" * 2)
    assert "257 different strategies" in refusal(*command, tmp_path / "free.jsonl")


@pytest.mark.parametrize("recipe", ["modern-cpu", "modern-finetune"])
def test_fine_tuning_keeps_banks_form_and_knowledge(recipe, checkpoint, tmp_path):
    data = corpus(tmp_path, ["questions", "Greeting", None, "Others"])
    one_step = ["--max_steps=1", "--per_device_train_batch_size=16", "--warmup_steps=0"]
    run = train(recipe, data, f"--backbone={checkpoint}", "--abrupt_openings=0", *one_step)
    (earlier, was), (model, processor) = map(load_pretrained, (checkpoint, run))
    assert model.config.strategies == ["Question", "Others", "Greeting"]
    assert processor.to_dict() == was.to_dict() | {"strategies": model.config.strategies}
    assert processor.knowledge.digest == was.knowledge.digest
    for row, place in ((0, 0), (1, 7)):
        new, old = model.memory.patterns[row], earlier.memory.patterns[place]
        assert any(torch.equal(new[:-added], old[added:]) for added in range(1, 6))
    assert 0 < model.memory.filled[2] <= 5
    assert_close(load_pretrained(run / "adapter")[0].state_dict(), model.state_dict())


def test_an_unlabelled_corpus_changes_the_generator_and_leaves_the_strategies(
    new_model, backbone, processor, tmp_path
):
    earlier, folder = new_model(strategy_offsets=[*range(8)]), tmp_path / "earlier"
    earlier.save_pretrained(folder)
    type(processor).from_backbone(backbone, emotions=None).save_pretrained(folder)
    flags = [f"--backbone={folder}", "--max_steps=2", f"--conceptnet={SAMPLE_GRAPH}"]
    model, fitted = load_pretrained(train("modern-cpu", corpus(tmp_path, [None], 2), *flags))
    assert (model.config.strategy_offsets, fitted.strategies) == ([*range(8)], processor.strategies)
    assert_close(*([*m.memory.buffers()] for m in (model, earlier)), atol=0, rtol=0)
    assert not torch.equal(*(m.model.decoder.layers[0].fc1.weight for m in (model, earlier)))
    assert fitted.knowledge.concepts is not None


def test_the_checkpoint_gives_what_nobody_states_and_no_conceptnet_is_fetched(backbone):
    starter = f"--backbone={Path(__file__).parents[2] / 'model_cards' / 'modern-esconv'}"
    recipe, _ = read_recipe("modern-finetune", [starter, "--data=x", "--dropout=0.2"])
    assert (recipe.fine_tunes, recipe.turn_causal, recipe.steering_strength) == (True, True, 4.5)
    assert (recipe.dropout, recipe.attention_dropout) == (0.2, 0)
    described = recipe.describe(recipe.new_processor(recipe.open_knowledge()))
    assert (described["form"], described["concepts"]) == ("turn-causal", "none")
    assert not read_recipe("modern-cpu", [f"--backbone={backbone}"])[0].fine_tunes


@pytest.mark.parametrize(("flags", "strength"), [([], 2), (["--steering_strength=5"], 5)])
def test_a_packaged_recipe_leaves_a_checkpoint_its_steering_strength(flags, strength):
    released = Path(__file__).parents[2] / "model_cards" / "modern-esconv-0.1"
    recipe, _ = read_recipe("modern-cpu", [f"--backbone={released}", *flags])
    assert recipe.steering_strength == strength


@pytest.mark.parametrize("recipe", ["ectg-cpu", "ectg-finetune"])
def test_ectg_keeps_its_graph_and_extractor(recipe, ectg_checkpoint, tmp_path, monkeypatch):
    monkeypatch.delattr(CauseExtractor, "from_reccon")
    data = corpus(tmp_path, ["Greeting", None], dialogues=2)
    run = train(recipe, data, f"--backbone={ectg_checkpoint}", "--max_steps=2")
    (earlier, was), (model, processor) = map(load_pretrained, (ectg_checkpoint, run))
    assert (processor.to_dict(), processor.graph.digest) == (was.to_dict(), was.graph.digest)
    assert processor.knowledge.digest == was.knowledge.digest
    assert model.config.leave_own_edges_out
    assert_close(model.state_dict(), earlier.state_dict(), atol=5e-3, rtol=0)
    assert not torch.equal(*(m.decoder.layers[0].fc1.weight for m in (model, earlier)))
    assert_close(load_pretrained(run / "adapter")[0].state_dict(), model.state_dict())


def test_ectg_is_fine_tuned_with_the_stock_trainer(ectg_checkpoint, tmp_path):
    unfitted = EctgProcessor.from_backbone(ectg_checkpoint)
    processor, data = load_esconv(corpus(tmp_path, [None]), unfitted)
    model = EctgForConditionalGeneration.from_backbone(ectg_checkpoint, processor, dropout=0.05)
    assert_close(model.state_dict(), load_pretrained(ectg_checkpoint)[0].state_dict())
    assert model.utterance_encoder.embeddings.dropout.p == 0.05
    args = Seq2SeqTrainingArguments(
        tmp_path, max_steps=5, learning_rate=1e-3, save_strategy="no", use_cpu=True
    )
    trainer = Seq2SeqTrainer(model, args, DataCollatorForEctg(processor), data["train"])
    before = trainer.evaluate(data["train"])["eval_loss"]
    trainer.train()
    assert trainer.evaluate(data["train"])["eval_loss"] < before


def test_what_contradicts_the_checkpoint_gets_one_line(
    checkpoint, ectg_checkpoint, tmp_path, refusal
):
    def line(recipe, backbone, *flags, folder=tmp_path / "run"):
        common = ["--backbone", backbone, "--data=bundled-sample", "--output_dir", folder]
        return refusal("train", recipe, *common, *flags)

    assert "leave out memory_slots=3" in line("modern-cpu", checkpoint, "--memory-slots", 3)
    assert "leave out use_emotions=False" in line("modern-cpu", checkpoint, "--no_use_emotions")
    assert "leave out flow_size=8" in line("ectg-cpu", ectg_checkpoint, "--flow_size=8")
    assert "leave out reccon" in line("ectg-cpu", ectg_checkpoint, "--reccon=folder")
    assert "the recipe ectg-finetune" in line("modern-cpu", ectg_checkpoint)
    assert "the recipe modern-finetune" in line("ectg-cpu", checkpoint)
    assert "no such folder" in line("modern-cpu", tmp_path / "nowhere")
    assert "another --output_dir" in line("modern-cpu", checkpoint, folder=checkpoint)
    (tmp_path / "mine.yaml").write_text("turn_causal: true")
    assert "leave out turn_causal=True" in line(tmp_path / "mine.yaml", checkpoint)
    assert "needs both --backbone" in refusal("train", "modern-finetune", "--output_dir", tmp_path)
