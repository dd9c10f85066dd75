import json
import os
import shutil
import signal
import subprocess
import sys
import time
from unittest.mock import Mock

import pytest
import torch
from huggingface_hub import ModelCard
from safetensors.torch import load_file
from torch.testing import assert_close

from esc_models import MemoryCallback, load_pretrained
from esc_models.cli import main
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES
from esc_models.data.formats.layout import Layout
from esc_models.training.reading import read_recipe

QUICK = ["train", "modern-tiny", "--use_emotions", "false", "--max_steps", "2"]
# Dropout, accumulation, grouping and several epochs: all that a resumed run must get right.
LONG = [
    *QUICK, "--max_steps", "24", "--dropout", "0.1", "--gradient_accumulation_steps", "2",
    "--per_device_train_batch_size", "8", "--train_sampling_strategy", "group_by_length",
    "--save_steps", "3",
]  # fmt: skip


def train(folder, *flags, base=QUICK):
    assert main([*base, "--output_dir", str(folder), *map(str, flags)]) == 0
    return weights(folder)


def weights(folder):
    return load_file(folder / "model.safetensors")


def interrupt(folder, monkeypatch, step, *flags):
    def stop(self, args, state, control, **kwargs):
        if state.global_step == step:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(MemoryCallback, "on_step_begin", stop)
        assert main([*LONG, "--output_dir", str(folder), *map(str, flags)]) == 130


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"), base=LONG)


@pytest.fixture(scope="module")
def interrupted(tmp_path_factory):
    """Copies into a folder what one run had left when it was interrupted at step 13, 16 or 22."""
    root = tmp_path_factory.mktemp("interrupted")
    for step in (13, 16, 22):
        interrupt(root / "run", pytest.MonkeyPatch, step)
        shutil.copytree(root / "run", root / str(step))
    return lambda folder, step: shutil.copytree(root / str(step), folder, dirs_exist_ok=True)


def test_a_run_ends_as_a_whole_checkpoint_with_a_card_and_no_pickle(checkpoint):
    assert sorted(path.name for path in checkpoint.iterdir()) == [
        ".esc-models-run.json", "README.md", "concept_index.safetensors", "config.json",
        "emotion_adapter.safetensors", "generation_config.json", "learned_dialogues.safetensors",
        "model.safetensors", "modeling_esc.py", "processor_config.json", "tokenizer.json",
        "tokenizer_config.json",
    ]  # fmt: skip
    assert "model-written sample" in ModelCard.load(checkpoint / "README.md").text
    assert weights(checkpoint)["memory.filled"].tolist() == [16] * 8


def test_a_killed_run_resumes_to_the_same_weights_and_bank(unbroken, tmp_path, caplog):
    command = [sys.executable, "-m", "esc_models", *LONG, "--output_dir", tmp_path]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None and not (tmp_path / "checkpoint-6").exists():
            time.sleep(0.005)
        process.kill()
    assert process.returncode == -signal.SIGKILL
    assert_close(train(tmp_path, base=LONG), unbroken, atol=0, rtol=0)
    assert "Resuming from" in caplog.text
    assert not list(tmp_path.glob(".incomplete-*"))


@pytest.mark.parametrize("step", [10, 13], ids=["between epochs", "within a later epoch"])
def test_a_checkpoint_cut_short_is_passed_over(unbroken, interrupted, tmp_path, caplog, step):
    interrupted(tmp_path, step + 3)
    os.truncate(tmp_path / f"checkpoint-{step + 2}" / "trainer_state.json", 11)
    assert_close(train(tmp_path, base=LONG), unbroken, atol=0, rtol=0)
    assert f"checkpoint-{step - 1}" in caplog.text


def test_a_lora_run_resumes_alike_and_leaves_merged_weights_and_the_adapter(tmp_path, monkeypatch):
    flags = ["--lora_rank=2", "--max_steps=15"]
    expected = train(tmp_path / "whole", *flags, base=LONG)
    interrupt(tmp_path / "cut", monkeypatch, 13, *flags)
    assert_close(train(tmp_path / "cut", *flags, base=LONG), expected, atol=0, rtol=0)
    merged, adapted = (load_pretrained(tmp_path / "cut" / name)[0] for name in ("", "adapter"))
    assert_close(adapted.state_dict(), merged.state_dict())
    assert adapted.memory.filled.min() > 0


def test_a_fine_tuning_run_with_a_new_strategy_resumes_alike(checkpoint, tmp_path, monkeypatch):
    text = (SAMPLE_DIALOGUES / "train.jsonl").read_text().replace("Question", "Probe")
    (tmp_path / "mine.jsonl").write_text(text)
    flags = ["--backbone", checkpoint, "--data", tmp_path / "mine.jsonl", "--use_emotions=yes"]
    flags += ["--lora_rank=2", "--max_steps=5"]
    expected = train(tmp_path / "whole", *flags, base=LONG)
    interrupt(tmp_path / "cut", monkeypatch, 4, *flags)
    assert_close(train(tmp_path / "cut", *flags, base=LONG), expected, atol=0, rtol=0)


@pytest.mark.parametrize("lost", ["optimizer.pt", "rng_state.pth", "model.safetensors"])
def test_a_checkpoint_with_a_file_cut_off_is_passed_over(unbroken, interrupted, tmp_path, lost):
    interrupted(tmp_path, 22)
    os.truncate(tmp_path / "checkpoint-21" / lost, 500)
    assert_close(train(tmp_path, base=LONG), unbroken, atol=0, rtol=0)


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_a_run_stopped_while_saving_its_result_takes_no_further_step(
    tmp_path, monkeypatch, lora_rank
):
    flags = ["--save_steps=1", f"--lora_rank={lora_rank}"]
    with monkeypatch.context() as patch:
        patch.setattr("esc_models.training.run.save_run", Mock(side_effect=KeyboardInterrupt))
        assert main([*QUICK, *flags, f"--output_dir={tmp_path}/cut"]) == 130
    assert_close(train(tmp_path / "cut", *flags), train(tmp_path / "whole", *flags), atol=0, rtol=0)


def test_a_checkpoint_of_another_shape_is_not_resumed(tmp_path, monkeypatch, refusal):
    interrupt(tmp_path, monkeypatch, 4)
    other = ["--memory_slots=3", "--resume_from_checkpoint=latest"]
    assert "memory.patterns" in refusal(*LONG, "--output_dir", tmp_path, *other)


def test_a_run_that_diverges_replaces_nothing(tmp_path, refusal):
    first = train(tmp_path)
    wild = ["--learning_rate=1e30", "--max_steps=4", "--overwrite_output_dir"]
    assert "diverged" in refusal(*QUICK, "--output_dir", tmp_path, *wild)
    assert_close(weights(tmp_path), first)


@pytest.mark.parametrize(
    ("metric", "greater"), [("perplexity", False), ("strategy_accuracy", True)]
)
def test_the_best_checkpoint_is_the_best_whichever_way_its_metric_runs(metric, greater):
    _, args = read_recipe("modern-cpu", [f"--metric_for_best_model={metric}"])
    assert args.greater_is_better is greater


def test_an_unfinished_run_is_not_resumed_or_lost_under_other_settings(
    tmp_path, monkeypatch, refusal
):
    interrupt(tmp_path, monkeypatch, 4)
    line = refusal(*LONG, "--output_dir", tmp_path, "--learning_rate", "0.5")
    assert "unfinished run with another learning_rate" in line
    assert (tmp_path / "checkpoint-3").is_dir()


def test_a_run_begun_before_the_newer_settings_existed_resumes(interrupted, tmp_path, caplog):
    interrupted(tmp_path, 22)
    (tmp_path / ".esc-models-run.json").unlink()
    path = tmp_path / "unfinished_run.json"
    newer = {*vars(Layout()), "data_license", "name", "abrupt_openings"}
    stored = json.loads(path.read_text())
    path.write_text(json.dumps({name: stored[name] for name in stored.keys() - newer}))
    train(tmp_path, base=LONG)
    assert "Resuming from" in caplog.text


def test_a_finished_run_is_replaced_only_when_asked_and_only_by_a_whole_one(
    tmp_path, monkeypatch, refusal
):
    first = train(tmp_path, "--lora_rank", 2)
    assert "--overwrite_output_dir" in refusal(*QUICK, "--output_dir", tmp_path)
    interrupt(tmp_path, monkeypatch, 1, "--overwrite_output_dir")
    assert "--overwrite_output_dir" in refusal(*QUICK, "--output_dir", tmp_path)
    assert_close(weights(tmp_path), first)
    second = train(tmp_path, "--overwrite_output_dir", "--use_concepts", "false")
    assert not torch.equal(second["model.shared.weight"], first["model.shared.weight"])
    assert not (tmp_path / "adapter").exists()
    assert not (tmp_path / "concept_index.safetensors").exists()


def test_a_plain_backbone_is_not_replaced_by_its_own_run(backbone, tmp_path, refusal):
    folder = shutil.copytree(backbone, tmp_path / "bart")
    flags = ["--backbone", folder, "--output_dir", folder, "--overwrite_output_dir"]
    assert "an input" in refusal(*QUICK, *flags)
    assert {p.name: p.read_bytes() for p in folder.iterdir()} == {
        p.name: p.read_bytes() for p in backbone.iterdir()
    }


def test_checkpoints_spare_the_users_folders_and_leak_neither_token_nor_path(tmp_path):
    run, mine = tmp_path / "run", ["checkpoint-1/notes", "checkpoint-2024/notes", "checkpoint-a/b"]
    for name in mine:
        (run / name).parent.mkdir(parents=True)
        (run / name).write_text("mine")
    flags = ["--max_steps=3", "--save_steps=1", "--save_total_limit=2", "--lora_rank=2"]
    train(run, *flags, "--hub_token=hf_stand_in", "--overwrite_output_dir")
    assert [(run / name).read_text() for name in mine] == ["mine"] * 3
    assert os.listdir(run / "checkpoint-1") == ["notes"]
    for kept in ("checkpoint-2", "checkpoint-3"):
        assert b"hf_stand_in" not in (run / kept / "training_args.bin").read_bytes()

    assert main(["export", str(run / "checkpoint-2"), str(tmp_path / "hub")]) == 0
    card = ModelCard.load(tmp_path / "hub" / "README.md")
    assert (card.data.license, card.data.library_name) == ("apache-2.0", "transformers")
    assert "| steps | 2 |" in card.text
    assert "no counsellor" in card.text
    here = str(tmp_path.parent).encode()
    assert [path.name for path in (tmp_path / "hub").iterdir() if here in path.read_bytes()] == []


def test_a_disk_that_fills_during_a_save_is_named_and_the_run_goes_on_later(
    tmp_path, monkeypatch, refusal
):
    with monkeypatch.context() as patch:
        patch.setattr("torch.save", Mock(side_effect=RuntimeError("basic_ios: iostream error")))
        line = refusal(*QUICK, "--output_dir", tmp_path)
    assert line.startswith(f"esc-models: {tmp_path}: a file cannot be written")
    train(tmp_path)
    assert not list(tmp_path.glob("checkpoint-*"))


def test_two_processes_fill_the_bank_as_one_does_with_both_their_batches(tmp_path):
    flags = ["--max_steps", "3", "--gradient_accumulation_steps", "2", "--optim", "sgd"]
    script = tmp_path / "train.py"
    script.write_text(
        "import os, sys, safetensors.torch, esc_models.cli\n"
        "def keep(self, *arguments, model, **others):\n"
        "    path = f'{__file__}.{os.environ[\"RANK\"]}'\n"
        "    safetensors.torch.save_file(dict(model.memory.named_buffers()), path)\n"
        "esc_models.MemoryCallback.on_train_end = keep\n"
        "sys.exit(esc_models.cli.main())\n"
    )
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2"]
    loopback = ["--rdzv_backend=c10d", "--rdzv_endpoint=127.0.0.1:0", "--local_addr=127.0.0.1"]
    ours = [*QUICK, *flags, "--per_device_train_batch_size=4", f"--output_dir={tmp_path}/two"]
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*torchrun, *loopback, script, *ours], check=True, env=environment, timeout=600)
    first, second = (load_file(f"{script}.{rank}") for rank in (0, 1))
    assert_close(first, second, atol=0, rtol=0)
    alone = train(tmp_path / "one", *flags, "--per_device_train_batch_size=8", "--use_cpu")
    assert_close(weights(tmp_path / "two"), alone, atol=1e-4, rtol=0)
    assert_close(first["patterns"], alone["memory.patterns"], atol=1e-4, rtol=0)


def test_without_data_a_real_recipe_fetches_the_official_corpus(hub, backbone, tmp_path, capsys):
    for ours, theirs in (("train", "train"), ("validation", "valid"), ("test", "test")):
        hub.files[f"{theirs}.txt"] = (SAMPLE_DIALOGUES / f"{ours}.jsonl").read_text()
    flags = ["--backbone", backbone, "--use_emotions=no", "--use_concepts=no", "--max_steps=5"]
    train(tmp_path, *flags, base=["train", "modern-cpu"])
    assert sorted(hub.downloads) == ["test.txt", "train.txt", "valid.txt"]
    assert "| data | thu-coai/esconv |" in (tmp_path / "README.md").read_text()
    assert capsys.readouterr().out.split()[:3:2] == ["loss", "perplexity"]


def test_the_paper_recipe_runs_with_its_published_settings(backbone, tmp_path):
    stand_ins = ["--backbone", backbone, "--emotions=built-in", "--conceptnet=bundled-sample"]
    train(
        tmp_path,
        *stand_ins,
        "--data=bundled-sample",
        "--num_train_epochs=1",
        base=["train", "modern-paper"],
    )
    model, processor = load_pretrained(tmp_path)
    config, (_, args) = model.config, read_recipe("modern-paper", [])
    assert (args.learning_rate, args.warmup_steps, args.lr_scheduler_type) == (2e-5, 100, "linear")
    assert (args.per_device_train_batch_size, args.num_train_epochs) == (16, 15)
    assert (config.memory_slots, config.strategy_loss_weight, config.pattern_loss_weight) == (
        64,
        0.3,
        0.1,
    )
    assert (processor.max_source_length, len(processor.frequent_anchors)) == (512, 20)
    assert (model.generation_config.max_new_tokens, model.generation_config.num_beams) == (64, 4)


def test_a_concept_graph_that_cannot_be_had_stops_the_run_with_both_ways_out(
    hub, tmp_path, refusal
):
    url = f"http://127.0.0.1:{hub.server_port}/assertions.csv.gz"
    line = refusal(*QUICK, "--output_dir", tmp_path / "run", "--conceptnet", url)
    assert "--conceptnet FILE" in line
    assert "--use_concepts false" in line
    assert not (tmp_path / "run").exists()


def test_a_yaml_recipe_is_read_as_people_write_it_and_flags_win(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "backbone: tiny-random\ndata: bundled-sample\nuse_emotions: no\nuse_concepts: off\n"
        "learning_rate: 1e-3\nsave_strategy: no\nmax_steps: 1\nmemory_slots: 2\n"
        "decoding:\n  num_beams: 2\n"
    )
    train(tmp_path / "run", "--memory_slots", 3, base=["train", str(tmp_path / "mine.yaml")])
    model, _ = load_pretrained(tmp_path / "run")
    assert (model.config.memory_slots, model.config.use_concepts) == (3, False)
    assert model.generation_config.num_beams == 2


def test_a_strategys_name_stays_text_in_the_card(tmp_path):
    text = (SAMPLE_DIALOGUES / "train.jsonl").read_text().replace("Others", "<b>a|[b](c)")
    (tmp_path / "mine.jsonl").write_text(text)
    train(tmp_path / "run", "--data", tmp_path / "mine.jsonl")
    card = (tmp_path / "run" / "README.md").read_text()
    assert r"Information, \<b\>a\|\[b\](c) |" in card
    assert str(tmp_path) not in card


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--learning_rat", "1"], "--learning_rat is no recipe field"),
        (["--max_steps", "many"], "invalid int value: 'many'"),
        (["--per_device_train_batch_size", "0"], "must be at least 1"),
        (["--memory_slots", "0"], "memory_slots must be at least 1"),
        (["--decoding", '{"beams": 2}'], "no setting 'beams'"),
        (["--decoding", '{"do_sample": true, "temperature": 0}'], "temperature must be"),
        (["--metric_for_best_model", "ppl"], "must be one of loss, perplexity"),
        (["--metric_for_best_model", "bleu4"], "needs --predict_with_generate"),
        (["--learning_rate", "-1"], "Invalid learning rate"),
        (["--seed", "-1"], "seed must be at least 0"),
        (["--max_steps=-1", "--num_train_epochs=0"], "nothing to train"),
        (["--data_license", "CC BY"], "must be a Hub licence id"),
        (["--protocol", "best"], "unknown protocol"),
        (["--data", "nowhere.json"], "nowhere.json: No such file"),
        (["--resume_from_checkpoint", "latest"], "no checkpoint to resume"),
    ],
)
def test_a_wrong_flag_gets_one_line(tmp_path, refusal, flags, message):
    assert message in refusal(*QUICK, "--output_dir", tmp_path, *flags)


def test_an_unknown_recipe_lists_the_known_ones(tmp_path, refusal):
    line = refusal("train", "modern-huge", "--output_dir", tmp_path)
    assert line.endswith(
        "the recipes are ectg-cpu, ectg-finetune, ectg-paper, ectg-tiny, "
        "modern-chat, modern-chat-finetune, modern-chat-tiny, "
        "modern-cpu, modern-finetune, modern-gpu, modern-paper, modern-tiny"
    )
