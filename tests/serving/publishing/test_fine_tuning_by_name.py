from torch.testing import assert_close

from esc_models import load_pretrained
from esc_models.cli import main
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES


def test_a_checkpoint_on_the_hub_is_fine_tuned_and_its_adapter_finds_it(hub, trained, tmp_path):
    files = {path.name: path.read_bytes() for path in trained.iterdir()}
    hub.repositories["org/supporter"] = {"id": "org/supporter", "private": False, "files": files}
    lines = (SAMPLE_DIALOGUES / "validation.jsonl").read_text().replace("Question", "Probe")
    (tmp_path / "ours.jsonl").write_text(lines)
    recipe = load_pretrained(trained)[0].config.model_type.removeprefix("esc_") + "-finetune"
    flags = [f"--data={tmp_path}/ours.jsonl", f"--output_dir={tmp_path}/run", "--max_steps=2"]
    assert main(["train", recipe, "--backbone=org/supporter", *flags]) == 0
    assert '"org/supporter"' in (tmp_path / "run/adapter/lora_config.json").read_text()
    whole, adapted = (load_pretrained(tmp_path / "run" / name)[0] for name in ("", "adapter"))
    assert_close(adapted.state_dict(), whole.state_dict())
