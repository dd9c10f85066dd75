import json
import shutil

import pytest

from esc_models import MemoryCallback
from esc_models.cli import main
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES
from esc_models.training.ablation import Ablation
from esc_models.training.reading import read_recipe

QUICK = ["--max_steps=2", "--limit=8", '--decoding={"max_new_tokens": 4}']
QUICK += ["--max_validation_examples=2", "--per_device_train_batch_size=2"]
QUICK += ["--metrics", "perplexity_marginal", "rouge_l", "--format=json"]
PAIR = ["--save_steps=1", "--only", "full", "plain-bart"]


@pytest.fixture
def ablate(capsys):
    def run(folder, *flags, recipe="modern-tiny"):
        capsys.readouterr()
        assert main(["ablate", recipe, f"--output_dir={folder}", *QUICK, *flags]) == 0
        return json.loads(capsys.readouterr().out)["systems"]

    return run


@pytest.mark.parametrize(
    ("recipe", "switched_off"),
    [
        (
            "modern-cpu",
            {
                "full": "",
                "without-strategy-loss": "strategy_loss_weight",
                "without-pattern-loss": "pattern_loss_weight",
                "without-memory": "use_memory",
                "without-emotions": "use_emotions",
                "without-concepts": "use_concepts",
                "plain-bart": "strategy_loss_weight pattern_loss_weight use_memory use_emotions "
                "use_concepts show_strategies",
            },
        ),
        (
            "ectg-cpu",
            {
                "full": "",
                "without-copy": "use_copy",
                "without-spans": "use_spans",
                "without-graph": "use_graph",
            },
        ),
    ],
)
def test_a_system_differs_from_the_full_model_in_its_part_alone(recipe, switched_off, tmp_path):
    runs = Ablation(recipe, ["--num_train_epochs=0.5"], tmp_path).runs([7], [])
    read = {run.system: read_recipe(run.recipe, run.flags) for run in runs}
    assert list(read) == list(switched_off)
    for system, (own, arguments) in read.items():
        changed = {n: v for n, v in vars(own).items() if v != getattr(read["full"][0], n)}
        assert changed == dict.fromkeys(switched_off[system].split(), 0)
        assert (arguments.seed, arguments.num_train_epochs) == (7, 0.5)


def test_a_part_that_the_full_model_lacks_is_not_ablated(tmp_path, caplog):
    ablation = Ablation("modern-cpu", ["--use_concepts=false"], tmp_path)
    runs = ablation.runs([7], ["full", "without-concepts", "plain-bart"])
    assert [run.system for run in runs] == ["full", "plain-bart"]
    assert "Left out without-concepts: the full model lacks that part too" in caplog.text


def test_an_interrupted_ablation_ends_in_the_table_of_an_unbroken_one(
    ablate, tmp_path, monkeypatch
):
    unbroken = ablate(tmp_path / "unbroken", *PAIR)
    assert [system["name"] for system in unbroken] == ["full", "plain-bart"]
    assert unbroken[1]["scores"]["perplexity_marginal"]["p_value"] > 0

    def stop(self, args, state, control, **kwargs):
        if "plain-bart" in args.output_dir and state.global_step == 1:
            raise KeyboardInterrupt

    folder = tmp_path / "broken"
    with monkeypatch.context() as patch:
        patch.setattr(MemoryCallback, "on_step_begin", stop)
        assert main(["ablate", "modern-tiny", f"--output_dir={folder}", *QUICK, *PAIR]) == 130
    finished = {file: file.stat().st_mtime_ns for file in (folder / "full").rglob("*.json*")}
    assert folder / "full/seed-42/validation-first-8/metrics.json" in finished
    assert (folder / "plain-bart/seed-42/model/checkpoint-1").is_dir()
    resumed = ablate(folder, *PAIR)
    assert [system["scores"] for system in resumed] == [system["scores"] for system in unbroken]
    assert {file: file.stat().st_mtime_ns for file in finished} == finished


def test_a_folder_takes_more_seeds_but_no_other_budget_or_data(ablate, refusal, tmp_path):
    data = shutil.copytree(SAMPLE_DIALOGUES, tmp_path / "data")
    flags = ["--only", "plain-bart", f"--data={data}"]
    [one] = ablate(tmp_path / "runs", *flags)
    [two] = ablate(tmp_path / "runs", *flags, "--seed", "42", "1")
    first, second = two["scores"]["perplexity_marginal"]["seeds"]
    assert first == one["scores"]["perplexity_marginal"]["value"] != second

    command = ["ablate", "modern-tiny", "--output_dir", tmp_path / "runs", *QUICK, *flags]
    assert "another max_steps" in refusal(*command, "--max_steps=3")
    lines = (data / "train.jsonl").read_text().splitlines()
    (data / "train.jsonl").write_text("\n".join(lines[1:]))
    assert "another data" in refusal(*command)


def test_a_users_file_is_not_taken_for_the_settings(refusal, tmp_path):
    (tmp_path / "ablation.json").write_text('{"plan": 1}')
    assert "ablation.json: in the way" in refusal("ablate", "modern-tiny", "--output_dir", tmp_path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ['{"plan": 1}']


def test_ectgs_ablations_all_reach_the_table(ablate, tmp_path):
    systems = {system["name"]: system for system in ablate(tmp_path, recipe="ectg-tiny")}
    assert list(systems) == ["full", "without-copy", "without-spans", "without-graph"]
    assert not any(system["differences"] for system in systems.values())
    without_perplexity = [name for name, system in systems.items() if len(system["scores"]) == 1]
    assert without_perplexity == ["without-copy"]


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--only", "without-graph"], "no system 'without-graph'; there are full, without-"),
        (["--use_memory=no", "--only", "without-memory"], "the full model lacks that part too"),
        (["--seed", "1", "-1"], "seed must be at least 0"),
        (["--push_to_hub"], "uploads nothing"),
        (["--colour=red"], "no recipe field"),
        (["--data", SAMPLE_DIALOGUES / "train.jsonl", "--split=test"], "no test split"),
    ],
)
def test_a_mistake_is_refused_before_any_training(flags, cause, refusal, tmp_path):
    assert cause in refusal("ablate", "modern-tiny", "--output_dir", tmp_path, *flags)
    assert not list(tmp_path.iterdir())
