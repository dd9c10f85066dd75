"""The meta device stands in for a GPU: whatever lands on it cannot compute."""

import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention
from transformers import pipeline

from esc_models import ModernProcessor
from esc_models.cli import main
from esc_models.core import hardware
from esc_models.training import reading


@pytest.fixture
def gpu(monkeypatch, networks_unshared):
    monkeypatch.setattr(hardware, "_accelerator", lambda: torch.device("meta"))
    monkeypatch.setattr(torch.accelerator, "device_count", lambda: 2)


def test_a_pipeline_on_the_cpu_detects_emotions_there(gpu, new_model, backbone):
    processor = ModernProcessor.from_backbone(backbone)
    support = pipeline("emotional-support", model=new_model(), processor=processor, device="cpu")
    [reply] = support("Thank you so much!", guard=None, max_new_tokens=2)
    assert reply["emotions"] == ["gratitude"]
    assert hardware.best_device().type == "meta"


@pytest.mark.parametrize("flag", ["--device=cpu", "--use_cpu"])
def test_a_run_on_the_cpu_and_its_replies_stay_there(gpu, tmp_path, flag):
    run, said = tmp_path / "run", tmp_path / "said.jsonl"
    said.write_text('{"messages": [{"role": "user", "content": "Hello"}]}')
    assert main(["train", "modern-tiny", f"--output_dir={run}", "--max_steps=1", flag]) == 0
    assert main(["reply", str(run), str(said), "--device=CPU"]) == 0


def test_a_missing_device_gets_the_names_of_those_there_are(gpu, refusal):
    assert "no 'cuda' here; torch finds cpu, meta, meta:0, meta:1" in refusal(
        "bench", "--device=cuda"
    )


def test_training_refuses_a_later_gpu_and_does_not_take_the_first_instead(gpu, refusal, tmp_path):
    assert "CUDA_VISIBLE_DEVICES=1" in refusal(
        "train", "modern-tiny", "--device=meta:1", f"--output_dir={tmp_path}"
    )


@pytest.mark.parametrize(
    ("flags", "use_cpu", "bf16"),
    [
        ([], False, True),
        (["--use_cpu"], True, False),
        (["--use-cpu", "true"], True, False),
        (["--use_cpu=no"], False, True),
        (["--fp16"], False, False),
        (["--fp16=false"], False, True),
        (["--use_cpu", "--bf16"], True, True),
    ],
)
def test_the_precision_suits_the_device_that_trains(gpu, monkeypatch, flags, use_cpu, bf16):
    monkeypatch.setattr(reading, "has_bfloat16", lambda device: device.type == "meta")
    monkeypatch.setattr("transformers.training_args.is_torch_bf16_gpu_available", lambda: True)
    _, arguments = reading.read_recipe("modern-cpu", flags)
    assert (arguments.use_cpu, arguments.bf16) == (use_cpu, bf16)


@pytest.mark.parametrize(
    "flags",
    [
        "modern-gpu --data=bundled-sample --use_concepts=no --use_emotions=no",
        "ectg-cpu --data=bundled-empathetic-sample --encoder=tiny-random --use_spans=no",
    ],
)
def test_mps_is_never_asked_for_dropout_without_a_gradient(monkeypatch, tmp_path, flags):
    asked = set()

    def attend(query, key, value, attn_mask=None, dropout_p=0.0, *others, **options):
        asked.add((any(part.requires_grad for part in (query, key, value)), dropout_p > 0))
        inputs = query, key, value, attn_mask, dropout_p
        return scaled_dot_product_attention(*inputs, *others, **options)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", attend)
    monkeypatch.setattr(torch.Tensor, "is_mps", True)
    monkeypatch.setattr("esc_models.models.modern.attention._MANY_QUERIES", torch.inf)
    small = "--backbone=tiny-random --max_steps=1 --attention_dropout=0.1 --max_source_length=256"
    assert main(["train", *flags.split(), *small.split(), f"--output_dir={tmp_path}"]) == 0
    assert (True, True) in asked
    assert (False, True) not in asked
