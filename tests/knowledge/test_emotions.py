import random
import runpy
from pathlib import Path

import numpy as np
import pytest
import torch
from sklearn.metrics import f1_score
from transformers import (
    AutoModelForSequenceClassification,
    AutoProcessor,
    AutoTokenizer,
    BartConfig,
)

from esc_models import InputError, ModernProcessor
from esc_models.knowledge.emotions.adapter import PACKAGED_ADAPTER, EmotionAdapter
from esc_models.knowledge.emotions.detector import EmotionDetector


def save_classifier(backbone, folder, labels, winner=0):
    config = BartConfig.from_pretrained(backbone, id2label=dict(enumerate(labels)))
    model = AutoModelForSequenceClassification.from_config(config)
    model.classification_head.out_proj.bias.data[winner] = 100
    model.save_pretrained(folder)
    AutoTokenizer.from_pretrained(backbone).save_pretrained(folder)
    return folder


def test_equation_2_gives_each_utterance_one_of_28_words():
    detector = EmotionDetector()
    texts = ["Thank you so much!", "I am terrified.", "I feel so sad.", "The bus leaves at noon."]
    assert detector(texts) == ["gratitude", "fear", "sadness", "neutral"]
    assert len(set(detector.labels)) == 28
    assert set(detector(["", "🙂", "word " * 5000])) <= set(detector.labels)
    assert PACKAGED_ADAPTER.stat().st_size < 1.2e6


def test_each_text_is_classified_once_and_in_batches(monkeypatch):
    detector, batches = EmotionDetector(), []
    logits = detector.logits
    monkeypatch.setattr(
        detector, "logits", lambda texts: batches.append(len(texts)) or logits(texts)
    )
    texts = [f"It is day {n}." for n in range(70)]
    first = detector(texts + texts)
    assert detector([*texts, "Thanks!"]) == [*first[:70], "gratitude"]
    assert batches == [64, 6, 1]


def test_loading_the_detector_leaves_the_random_state_alone(networks_unshared):
    before = torch.get_rng_state()
    EmotionDetector()(["Hello"])
    assert torch.equal(torch.get_rng_state(), before)


def test_any_classifier_can_stand_in_and_the_checkpoint_names_it(backbone, tmp_path):
    classifier = save_classifier(backbone, tmp_path / "classifier", ["joy", "Grief"], winner=1)
    ModernProcessor.from_backbone(backbone, emotions=classifier).save_pretrained(tmp_path / "saved")
    processor = AutoProcessor.from_pretrained(tmp_path / "saved")
    assert processor.apply_chat_template("hello") == "<s></s> seeker: hello grief</s>"


def test_a_retrained_classifier_has_another_digest(backbone, tmp_path):
    first = EmotionDetector(save_classifier(backbone, tmp_path, ["joy", "grief"])).digest
    assert EmotionDetector(save_classifier(backbone, tmp_path, ["joy", "grief"], 1)).digest != first


def test_a_model_without_a_head_or_without_label_names_is_refused(backbone, tmp_path):
    with pytest.raises(InputError, match="weights are incomplete"):
        EmotionDetector(backbone)(["hello"])
    with pytest.raises(InputError, match="names no emotions"):
        EmotionDetector(save_classifier(backbone, tmp_path, ["LABEL_0", "LABEL_1", "LABEL_2"]))(
            ["hello"]
        )


def test_the_packaged_detector_reaches_its_macro_f1_on_goemotions(corpora):
    lines = (corpora / "go_emotions" / "test.tsv").read_text("utf-8").rstrip("\n").split("\n")
    sample = random.Random(0).sample(lines, 1_000)
    rows = sorted((line.split("\t") for line in sample), key=lambda row: len(row[0]))
    gold = np.array([[str(n) in row[1].split(",") for n in range(28)] for row in rows])
    detector = EmotionDetector()
    batches = [[row[0] for row in rows[n : n + 64]] for n in range(0, len(rows), 64)]
    logits = torch.cat([detector.logits(batch) for batch in batches]).numpy()
    assert detector.labels == (corpora / "go_emotions" / "emotions.txt").read_text().split()
    # It reaches 0.533 on this sample, and 0.499 on the whole split.
    assert f1_score(gold, logits > 0, average="macro") >= 0.48


def test_the_training_script_writes_an_adapter_that_the_detector_opens(
    tmp_path, monkeypatch, capsys
):
    (tmp_path / "emotions.txt").write_text("joy\ngrief\n")
    for split in ("train", "dev", "test"):
        (tmp_path / f"{split}.tsv").write_text("We won!\t0\ta\nMy cat died.\t1\tb\n" * 4)
    monkeypatch.setattr("sys.argv", ["train", str(tmp_path), str(tmp_path / "out"), "--epochs=12"])
    runpy.run_path(
        str(Path(__file__).parents[2] / "scripts/train_emotion_detector.py"), run_name="__main__"
    )
    detector = EmotionDetector(EmotionAdapter.load(tmp_path / "out" / PACKAGED_ADAPTER.name))
    assert detector(["My cat died.", "We won!"]) == ["grief", "joy"]
    assert capsys.readouterr().out.count('"macro_f1": 1.0') == 2
