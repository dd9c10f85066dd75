"""A model gets its own tokenizer, or a refusal."""

import json
import shutil

import numpy as np
import pytest
import torch
from huggingface_hub import constants
from transformers import AutoProcessor, pipeline

from esc_models import InputError, ModernForConditionalGeneration, ModernProcessor, load_pretrained
from esc_models.training.resuming import restore
from esc_models.training.tiny import learn_tokenizer

NOT_ITS_OWN = "tokenizer .* is not the one that the model"


@pytest.fixture
def plain(backbone):
    return ModernProcessor.from_backbone(backbone, emotions=None)


@pytest.fixture
def folder(new_model, plain, tmp_path):
    for part in (new_model(), plain):
        part.save_pretrained(tmp_path / "model")
    return tmp_path / "model"


def swap_two_tokens(folder):
    stored = json.loads((folder / "tokenizer.json").read_text())
    vocabulary = stored["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    (folder / "tokenizer.json").write_text(json.dumps(stored))


def test_offline_a_backbone_with_only_its_weights_cached_is_refused(
    backbone, tmp_path, monkeypatch, refusal
):
    cached = tmp_path / "hub" / "models--org--bart"
    shutil.copytree(
        backbone, cached / "snapshots" / ("c" * 40), ignore=shutil.ignore_patterns("tok*")
    )
    (cached / "refs").mkdir()
    (cached / "refs" / "main").write_text("c" * 40)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    flags = ["--backbone=org/bart", "--use_emotions=no", f"--output_dir={tmp_path}/run"]
    line = refusal("train", "modern-tiny", *flags)
    assert "org/bart: its tokenizer's vocabulary is missing (merges.txt, tokenizer.json" in line
    assert not list(tmp_path.glob("run/*.safetensors"))


def test_a_vocabulary_without_its_merges_is_refused(backbone, plain, tmp_path):
    folder = shutil.copytree(backbone, tmp_path / "bart", ignore=shutil.ignore_patterns("tok*"))
    (folder / "vocab.json").write_text(json.dumps(plain.tokenizer.get_vocab()))
    with pytest.raises(InputError, match="merges"):
        ModernProcessor.from_backbone(folder, emotions=None)


@pytest.mark.parametrize(
    "opening",
    [
        load_pretrained,
        AutoProcessor.from_pretrained,
        ModernProcessor.from_backbone,
        lambda folder: pipeline("emotional-support", model=str(folder)),
    ],
)
def test_another_tokenizer_of_the_same_size_is_refused(folder, opening):
    swap_two_tokens(folder)
    with pytest.raises(InputError, match=rf"^{folder}: the {NOT_ITS_OWN}.*\Z"):
        opening(folder)


def test_a_run_whose_backbone_has_another_tokenizer_now_is_not_resumed(folder, backbone, tmp_path):
    swap_two_tokens(shutil.copytree(backbone, tmp_path / "bart"))
    model = ModernForConditionalGeneration.from_backbone(tmp_path / "bart", memory_slots=4)
    with pytest.raises(InputError, match="trained with another tokenizer"):
        restore(model, folder)


def test_a_checkpoint_of_format_1_opens_unless_its_tokenizer_cannot_fit(folder, as_format_1):
    model, processor = load_pretrained(as_format_1(folder))
    words = [np.base_repr(number, 36).lower() for number in range(20_000)]
    for size in (300, model.config.vocab_size + 50):
        learn_tokenizer(words, size, 1).save_pretrained(folder)
        with pytest.raises(InputError, match=NOT_ITS_OWN):
            load_pretrained(folder)
    processor.tokenizer.save_pretrained(folder)
    assert ModernForConditionalGeneration.from_backbone(folder).config.tokenizer_digest


def test_a_tokenizer_may_be_given_tokens(folder):
    model, processor = load_pretrained(folder)
    processor.tokenizer.add_tokens(["<helpline>"])
    model.resize_token_embeddings(len(processor.tokenizer), mean_resizing=False)
    for part in (model, processor):
        part.save_pretrained(folder.with_name("grown"))
    assert len(load_pretrained(folder.with_name("grown"))[1].tokenizer) == model.config.vocab_size


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_the_trainers_padding_is_not_decoded(plain, kind):
    ids = plain.tokenizer("I see.")["input_ids"]
    rows = kind([[*ids, -100, -100], [-100] * (len(ids) + 2)])
    assert plain.batch_decode(rows, skip_special_tokens=True) == ["I see.", ""]
    assert plain.decode(rows[0]) == "<s>I see.</s>"
