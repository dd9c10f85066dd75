import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoProcessor

from esc_models import InputError, ModernForConditionalGeneration, add_lora, load_pretrained

MESSAGES = [{"role": "user", "content": "I am worried about my rent and my exam."}]
LABELS = torch.tensor([[0, 9, 30, 2]])


@pytest.fixture(scope="module")
def saved(new_model, processor, tmp_path_factory):
    """A model with a LoRA that is not the identity, saved as an adapter and merged."""
    root = tmp_path_factory.mktemp("saved")
    model = add_lora(new_model(), r=2)
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    model.generation_config.max_new_tokens = 7
    expected = model.eval()(**processor(MESSAGES, return_tensors="pt"), labels=LABELS)
    model.save_pretrained(root / "adapter")
    model.merge_and_unload().save_pretrained(root / "whole")
    for kind in ("adapter", "whole"):
        processor.save_pretrained(root / kind)
    return root, expected


@pytest.fixture(params=["whole", "adapter"])
def folder(request, saved, tmp_path):
    return shutil.copytree(saved[0] / request.param, tmp_path / request.param)


def weights_of(folder):
    return next(folder.glob("*model.safetensors"))


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("auto", [AutoModel, AutoModelForSeq2SeqLM, None])
def test_a_checkpoint_or_an_adapter_loads_as_the_model_that_was_saved(folder, saved, auto):
    if auto:
        model, processor = auto.from_pretrained(folder), AutoProcessor.from_pretrained(folder)
    else:
        model, processor = load_pretrained(folder)
    output = model(**processor(MESSAGES, return_tensors="pt"), labels=LABELS)
    assert type(model) is ModernForConditionalGeneration
    assert model.generation_config.max_new_tokens == 7
    for name in ("logits", "strategy_logits", "pattern_loss"):
        assert_close(output[name], saved[1][name], atol=1e-4, rtol=0)


def test_half_precision_leaves_the_bank_in_float32(folder):
    model = AutoModel.from_pretrained(folder, dtype=torch.bfloat16)
    assert (model.lm_head.weight.dtype, model.memory.patterns.dtype) == (
        torch.bfloat16,
        torch.float32,
    )
    assert model.generation_config.max_new_tokens == 7


def test_a_lora_on_one_of_our_checkpoints_loads_on_top_of_it(saved, tmp_path):
    base = AutoModel.from_pretrained(saved[0] / "whole")
    expected = (
        base.lm_head.weight.clone(),
        base.memory.predictor.encoder.layers[0].fc1.weight.clone(),
    )
    add_lora(base, r=2).save_pretrained(tmp_path)
    model = AutoModel.from_pretrained(tmp_path)
    assert_close(
        (model.lm_head.weight, model.memory.predictor.encoder.layers[0].fc1.weight), expected
    )


def test_remote_code_loads_it_unimported_and_saving_again_copies_no_source(saved, tmp_path):
    program = """if True:
        import sys
        from transformers import AutoModel, AutoProcessor, pipeline
        for auto in (AutoModel, AutoProcessor):
            auto.from_pretrained(sys.argv[1], trust_remote_code=True).save_pretrained(sys.argv[2])
        print(sorted(pipeline("emotional-support", model=sys.argv[2])("Hello", guard=None)[0]))
    """
    command = [sys.executable, "-c", program, saved[0] / "whole", tmp_path / "again"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "generated_text" in result.stdout
    again, first = ({p.name for p in folder.iterdir()} for folder in (command[4], command[3]))
    assert again == first
    assert {name for name in again if not name.endswith((".json", ".safetensors"))} == {
        "modeling_esc.py"
    }


def test_every_file_but_the_shim_is_missed_when_it_is_gone_or_cut_off(folder):
    files = [path for path in folder.iterdir() if path.suffix in (".json", ".safetensors")]
    assert len(files) >= 8
    for path in files:
        content = path.read_bytes()
        path.write_bytes(content[: len(content) // 2])
        with pytest.raises(InputError, match=rf"^{folder}: .*cut off.*\Z"):
            load_pretrained(folder)
        path.unlink()
        if path.name == "learned_dialogues.safetensors":  # which its owner may withhold
            assert load_pretrained(folder)[1].learned.is_unknown
        else:
            with pytest.raises(InputError, match=rf"^{folder}: .*\Z"):
                load_pretrained(folder)
        path.write_bytes(content)


@pytest.mark.parametrize("lost", ["memory.patterns", "memory.filled", "fusion", "layers.0.fc1"])
def test_a_missing_weight_is_never_filled_in_at_random(folder, lost):
    weights = load_file(weights_of(folder))
    save_file({k: v.clone() for k, v in weights.items() if lost not in k}, weights_of(folder))
    with pytest.raises(InputError, match=f"incomplete.*{lost}"):
        AutoModel.from_pretrained(folder)


def test_weights_of_another_shape_than_the_config_are_refused(folder):
    edit_json(folder / "config.json", memory_slots=5)
    with pytest.raises(InputError, match=r"incomplete.*memory\.patterns"):
        AutoModel.from_pretrained(folder)


@pytest.mark.parametrize(
    ("file", "auto"), [("config.json", AutoModel), ("processor_config.json", AutoProcessor)]
)
def test_a_newer_format_asks_for_an_upgrade(folder, file, auto):
    edit_json(folder / file, format_version=3)
    with pytest.raises(InputError, match=r"format 3.*upgrade esc-models"):
        auto.from_pretrained(folder)


def test_a_json_file_emptied_of_its_settings_is_refused(folder):
    for name in ("config", "generation_config", "processor_config", "tokenizer_config"):
        path = folder / f"{name}.json"
        content = path.read_bytes()
        path.write_text("{}")
        with pytest.raises(InputError):
            load_pretrained(folder)
        path.write_bytes(content)


def test_weights_that_the_config_has_no_place_for_are_refused_unless_ablated(saved):
    with pytest.raises(InputError, match=r"no place.*decoder\.layers\.1"):
        AutoModel.from_pretrained(saved[0] / "whole", decoder_layers=1)
    assert not hasattr(
        AutoModel.from_pretrained(saved[0] / "whole", use_memory=False).memory, "fusion"
    )


def test_an_adapter_and_whole_weights_never_share_a_folder(saved, tmp_path):
    folder = shutil.copytree(saved[0] / "adapter", tmp_path / "both")
    model = AutoModel.from_pretrained(folder)
    model.save_pretrained(folder)
    with pytest.raises(InputError, match="holds both"):
        AutoModel.from_pretrained(folder)
    with pytest.raises(InputError, match="save the adapter elsewhere"):
        add_lora(model).save_pretrained(folder)


def test_plain_bart_is_not_taken_for_a_checkpoint(backbone):
    with pytest.raises(InputError, match="from_backbone"):
        ModernForConditionalGeneration.from_pretrained(backbone)
    with pytest.raises(InputError, match="the model type is 'bart'"):
        load_pretrained(backbone)


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(InputError, match=r"nowhere: .*no such folder"):
        load_pretrained(tmp_path / "nowhere")
