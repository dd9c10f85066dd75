"""Random weights and the bundled sample only, so that these need no network."""

import pytest
import torch
from torch.testing import assert_close

from esc_models import (
    DataCollatorForModern,
    MemoryCallback,
    ModernProcessor,
    load_esconv,
    load_pretrained,
)
from esc_models.cli import main
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


@pytest.mark.parametrize("turn_causal", [False, True])
def test_the_gpu_computes_what_the_cpu_does(new_model, backbone, turn_causal):
    processor = ModernProcessor.from_backbone(backbone, emotions=None, turn_causal=turn_causal)
    inputs = processor(["I lost my job.", "Hello"], situation="Work.", return_tensors="pt")
    model = new_model(turn_causal=turn_causal)
    labels = torch.tensor([[0, 9, 30, 2], [0, 9, 2, -100]])
    expected = model(**inputs, labels=labels).logits
    model, inputs = model.cuda(), inputs.to("cuda")
    assert_close(model(**inputs, labels=labels.cuda()).logits.cpu(), expected, atol=1e-3, rtol=0)
    assert model.generate(**inputs, strategy="Question", num_beams=2, max_new_tokens=4).is_cuda


@pytest.mark.parametrize("lora_rank", [0, 2])
def test_training_uses_the_gpu_unasked_and_fills_the_bank(tmp_path, lora_rank):
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.max_memory_allocated()
    flags = ["--use_emotions=no", "--max_steps=2", "--bf16", "--memory_slots=32"]
    assert (
        main(
            ["train", "modern-tiny", f"--output_dir={tmp_path}", f"--lora_rank={lora_rank}", *flags]
        )
        == 0
    )
    assert torch.cuda.max_memory_allocated() > before
    assert load_pretrained(tmp_path)[0].memory.filled.sum() == 32


def test_the_gpu_recipe_runs(backbone, tmp_path):
    sources = [f"--backbone={backbone}", "--data=bundled-sample", "--conceptnet=bundled-sample"]
    small = ["--use_emotions=no", "--max_source_length=256", "--num_train_epochs=2"]
    assert main(["train", "modern-gpu", f"--output_dir={tmp_path}", *sources, *small]) == 0
    assert load_pretrained(tmp_path)[0].memory.filled.min() > 0


def test_a_packed_step_never_makes_the_host_wait(new_model, backbone):
    processor = ModernProcessor.from_backbone(backbone, emotions=None, turn_causal=True)
    processor, data = load_esconv(SAMPLE_DIALOGUES, processor)
    rows = DataCollatorForModern(processor)(list(data["train"].take(4)))
    batch = {name: tensor.cuda() for name, tensor in rows.items()}
    model = new_model(turn_causal=True, shared_encoder=True, concept_dropout=0.5).cuda().train()
    optimiser = torch.optim.AdamW(model.parameters(), fused=True)
    MemoryCallback().attach(model)
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.autocast("cuda", torch.bfloat16):
            loss = model(**batch).loss
        loss.backward()
        optimiser.step()
        MemoryCallback().write(model)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


def test_ectg_trains_on_the_gpu_and_computes_there_what_the_cpu_does(tmp_path):
    flags = ["--use_spans=no", "--max_steps=2", "--bf16", "--lora_rank=2", "--sampled_softmax=2"]
    assert main(["train", "ectg-tiny", f"--output_dir={tmp_path}", *flags]) == 0
    model, processor = load_pretrained(tmp_path)
    inputs = processor(["My dog is ill.", "Hello"], return_tensors="pt")
    labels = torch.tensor([[9, 30, 2], [9, 2, -100]])
    expected = model(**inputs, labels=labels).logits
    model, inputs = model.cuda(), inputs.to("cuda")
    assert_close(model(**inputs, labels=labels.cuda()).logits.cpu(), expected, atol=1e-3, rtol=0)
    for options in ({"num_beams": 2}, {"non_autoregressive": True}):
        assert model.generate(**inputs, max_new_tokens=4, **options).is_cuda
