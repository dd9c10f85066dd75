"""An adapter works only on the weights that it was trained on."""

import json
import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import AutoModel, BartForConditionalGeneration

from esc_models import InputError, ModernForConditionalGeneration, add_lora
from esc_models.core.digests import weights_digest
from esc_models.training.resuming import restore

Modern = ModernForConditionalGeneration


def adapt(model, folder):
    adapted = add_lora(model, r=2, init_lora_weights=False)
    adapted.save_pretrained(folder)
    return adapted


def retrain(folder):
    [file] = folder.glob("*model.safetensors")
    weights = {name: weight.clone() for name, weight in load_file(file).items()}
    weights[min(name for name in weights if "fc1" in name)].view(-1)[0] += 1e-5
    save_file(weights, file)


@pytest.fixture
def plain(backbone, tmp_path):
    return shutil.copytree(backbone, tmp_path / "plain")


@pytest.fixture(params=["plain", "whole", "adapter"])
def base(request, plain, tmp_path):
    folder = tmp_path / request.param
    if request.param == "whole":
        Modern.from_backbone(plain).save_pretrained(folder)
    elif request.param == "adapter":
        adapt(Modern.from_backbone(plain), folder)
    return folder


def test_an_adapter_neither_opens_nor_resumes_on_a_base_trained_since(base, tmp_path):
    expected = adapt(Modern.from_backbone(base), tmp_path / "new").merge_and_unload().state_dict()
    assert_close(AutoModel.from_pretrained(tmp_path / "new").state_dict(), expected)
    retrain(base)
    run = add_lora(Modern.from_backbone(base), r=2)
    for go_on in (
        AutoModel.from_pretrained,
        lambda checkpoint: restore(run, checkpoint),
        lambda checkpoint: run.load_adapter(checkpoint, "default"),  # as the stock Trainer does
    ):
        with pytest.raises(InputError, match=rf"new: .*other weights than {base} has now.*\Z"):
            go_on(tmp_path / "new")


def test_an_adapter_of_format_1_opens_and_resumes(base, tmp_path, as_format_1):
    expected = adapt(Modern.from_backbone(base), tmp_path / "old").merge_and_unload().state_dict()
    model = AutoModel.from_pretrained(as_format_1(tmp_path / "old"))
    assert_close(model.state_dict(), expected)
    run = add_lora(Modern.from_backbone(base), r=2)
    restore(run, tmp_path / "old")
    assert_close(run.merge_and_unload().state_dict(), expected)
    model.save_pretrained(tmp_path / "again")
    assert json.loads((tmp_path / "again" / "config.json").read_text())["format_version"] == 2


def test_a_change_beneath_a_base_of_format_1_is_noticed(plain, tmp_path, as_format_1):
    adapt(Modern.from_backbone(plain), tmp_path / "old")
    adapt(Modern.from_backbone(as_format_1(tmp_path / "old")), tmp_path / "new")
    retrain(plain)
    with pytest.raises(InputError, match="other weights"):
        AutoModel.from_pretrained(tmp_path / "new")


@pytest.mark.parametrize("base", ["whole", "adapter"], indirect=True)
def test_the_precision_that_a_base_was_opened_in_does_not_count(base, tmp_path):
    adapt(AutoModel.from_pretrained(base, dtype=torch.bfloat16), tmp_path / "new")
    AutoModel.from_pretrained(tmp_path / "new")
    retrain(base)
    with pytest.raises(InputError, match="other weights"):
        AutoModel.from_pretrained(tmp_path / "new")


def test_a_base_saved_again_or_a_part_left_out_is_no_other_base(plain, tmp_path):
    adapt(Modern.from_backbone(plain), tmp_path / "new")
    BartForConditionalGeneration.from_pretrained(plain).model.save_pretrained(
        tmp_path / "again", max_shard_size="300KB"
    )
    shutil.rmtree(plain)
    (tmp_path / "again").rename(plain)
    assert not hasattr(
        AutoModel.from_pretrained(tmp_path / "new", use_memory=False).memory, "patterns"
    )


def test_a_base_of_another_size_is_named_too(plain, tmp_path):
    adapt(Modern.from_backbone(plain), tmp_path / "new")
    config = BartForConditionalGeneration.config_class.from_pretrained(plain, d_model=32)
    BartForConditionalGeneration(config).save_pretrained(plain)
    with pytest.raises(InputError, match="other weights"):
        AutoModel.from_pretrained(tmp_path / "new")


def test_the_digest_that_adapters_have_stored_stays_the_same():
    """SHA-256 of the SHA-256, in hexadecimal, of the bytes 00 00 80 3f 00 00 00 40."""
    assert weights_digest([torch.tensor([1.0, 2.0])]) == "de500b3877fe7da5bde6e7884e8ebe34"
