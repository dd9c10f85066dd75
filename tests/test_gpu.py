"""Random weights and the bundled sample only, so that these need no network."""

import pytest
import torch
from torch.testing import assert_close

from esc_models import ModernProcessor, load_pretrained
from esc_models.cli import main

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")


def test_the_gpu_computes_what_the_cpu_does(new_model, backbone):
    processor = ModernProcessor.from_backbone(backbone, emotions=None)
    inputs = processor(["I lost my job.", "Hello"], situation="Work.", return_tensors="pt")
    model, labels = new_model(), torch.tensor([[0, 9, 30, 2], [0, 9, 2, -100]])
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
