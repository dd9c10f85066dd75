import json
import shutil
from pathlib import Path

import pytest

from esc_models import load_pretrained
from esc_models.cli import main
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES, SAMPLE_EMPATHETIC
from esc_models.data.corpus import read_corpus
from esc_models.data.learned_file import LEARNED_FILE, load_learned

EXAMPLE = Path(__file__).parents[2] / "examples" / "conversations.csv"


@pytest.fixture
def evaluate(tmp_path):
    def run(model, data, *flags):
        out, short = tmp_path / "scores", '--decoding={"max_new_tokens": 4}'
        arguments = [model, "--output_dir", out, "--data", data, "--dtype=float32", short, *flags]
        assert main(["evaluate", *map(str, arguments)]) == 0
        lines = (out / "predictions.jsonl").read_text().splitlines()
        dialogues = {json.loads(line)["id"].partition(":")[0] for line in lines}
        return json.loads((out / "metrics.json").read_text()), dialogues

    return run


def write_log(path, dialogues):
    lines = (
        json.dumps({"messages": [{"role": u.speaker, "content": u.text} for u in d.utterances]})
        for d in dialogues
    )
    path.write_text("\n".join(lines))
    return path


@pytest.mark.parametrize(
    ("name", "data"), [("checkpoint", SAMPLE_DIALOGUES), ("ectg_checkpoint", SAMPLE_EMPATHETIC)]
)
def test_of_a_corpus_without_splits_only_what_is_new_is_scored(
    request, evaluate, tmp_path, caplog, name, data
):
    corpus = read_corpus(data)
    log = write_log(tmp_path / "log.jsonl", [*corpus["train"][:2], corpus["test"][0]])
    metrics, scored = evaluate(request.getfixturevalue(name), log)
    assert scored == {"train-2"}
    assert metrics["learned"].items() >= {"dialogues": 2, "left_out": True}.items()
    assert metrics["learned"]["record"] == "whole"
    assert "has learned 2 of these 3 dialogues" in caplog.text


def test_a_corpus_is_scored_under_its_own_names(checkpoint, evaluate, tmp_path):
    file = tmp_path / "log.csv"
    file.write_text(EXAMPLE.read_text().replace(";text;", ";Body;").replace(";seeker;", ";client;"))
    flags = ["--text_column", "body", "--seeker_role", "client"]
    assert len(evaluate(checkpoint, file, *flags)[1]) == 12


def test_a_checkpoint_without_a_record_scores_no_unsplit_corpus_unasked(
    checkpoint, as_format_1, refusal, tmp_path
):
    old = as_format_1(shutil.copytree(checkpoint, tmp_path / "old"))
    line = refusal("evaluate", old, f"--data={EXAMPLE}", f"--output_dir={tmp_path / 'scores'}")
    assert "does not record which dialogues it learned" in line


def test_a_cut_off_record_is_refused(checkpoint, refusal, tmp_path):
    file = shutil.copytree(checkpoint, tmp_path / "cut") / LEARNED_FILE
    file.write_bytes(file.read_bytes()[:-9])
    line = refusal("evaluate", file.parent, f"--output_dir={tmp_path / 'scores'}")
    assert "record of learned dialogues is cut off" in line


def test_the_record_follows_fine_tuning_resuming_and_export(checkpoint, tmp_path, refusal, capsys):
    corpus, run = read_corpus(SAMPLE_DIALOGUES), tmp_path / "run"
    log = write_log(tmp_path / "log.jsonl", [*corpus["train"][:20], corpus["test"][0]])
    capsys.readouterr()
    assert main(["inspect", str(log), f"--model={checkpoint}", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["held_out"] == ["train-20"]

    write_log(log, corpus["test"][:2])
    train = ["train", "modern-tiny", f"--backbone={checkpoint}", f"--data={log}", "--lora_rank=2"]
    train += ["--max_steps=1", "--save_strategy=steps", "--save_steps=1", "--keep_checkpoints"]
    assert main([*train, f"--output_dir={run}"]) == 0
    assert main(["export", str(run / "adapter"), str(tmp_path / "hub")]) == 0
    learned = load_pretrained(tmp_path / "hub")[1].learned
    assert (len(learned.digests), learned.is_whole) == (28 + 1, True)
    for folder in (run, run / "adapter", run / "checkpoint-1"):
        assert load_learned(folder, {}) == learned

    write_log(log, corpus["test"][2:])
    resume = [*train, f"--resume_from_checkpoint={run / 'checkpoint-1'}"]
    assert main([*resume, f"--output_dir={tmp_path / 'resumed'}"]) == 0
    assert len(load_learned(tmp_path / "resumed", {}).digests) == 28 + 2
    (run / "checkpoint-1" / LEARNED_FILE).unlink()
    assert "now held out" in refusal(*resume, f"--output_dir={tmp_path / 'refused'}")


def test_without_a_test_split_validation_is_scored(checkpoint, evaluate, tmp_path, caplog):
    rows = "1,user,a,train\n1,sys,b,\n2,user,c,dev\n2,sys,d,\n"
    (tmp_path / "log.csv").write_text("dialogue_id,speaker,text,split\n" + rows)
    assert evaluate(checkpoint, tmp_path / "log.csv")[1] == {"validation-0"}
    assert "no test split" in caplog.text
