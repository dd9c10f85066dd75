import sys

import pytest
import torch
from transformers import AutoModel, AutoTokenizer, RobertaConfig, RobertaModel

from esc_models.core.errors import InputError
from esc_models.evaluation.metrics.bertscore import bertscore, bertscore_signature

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
PREDICTIONS = ["Good luck!", "I am so sorry to hear about your dog.", "That is great news."]
REFERENCES = ["I wish you all the best in it.", "Sorry.", "Congratulations on the job!"]


@pytest.fixture
def package():
    return pytest.importorskip("bert_score.utils", reason="needs the bertscore extra")


def by_hand(name, layer, predictions, references):
    """Each word piece takes its best cosine in the other text, start and end tokens included."""
    model, tokenizer = AutoModel.from_pretrained(name), AutoTokenizer.from_pretrained(name)

    def states(text):
        output = model(**tokenizer(text, return_tensors="pt"), output_hidden_states=True)
        return torch.nn.functional.normalize(output.hidden_states[layer][0], dim=-1)

    scores = []
    for prediction, reference in zip(predictions, references, strict=True):
        cosines = states(prediction) @ states(reference).T
        precision, recall = cosines[1:-1].amax(1).mean(), cosines[:, 1:-1].amax(0).mean()
        scores.append((2 * precision * recall / (precision + recall)).item())
    return pytest.approx(100 * sum(scores) / len(scores), abs=1e-3)


def test_f1_matches_a_hand_calculation_from_the_last_layer_over_several_batches(package):
    expected = by_hand(MINILM, 6, PREDICTIONS, REFERENCES)
    assert bertscore(PREDICTIONS * 12, REFERENCES * 12, MINILM) == expected


def test_the_layer_that_the_authors_tuned_is_read_and_signed(package, monkeypatch):
    monkeypatch.setitem(package.model2layers, MINILM, 2)
    assert bertscore(PREDICTIONS, REFERENCES, MINILM) == by_hand(MINILM, 2, PREDICTIONS, REFERENCES)
    assert bertscore_signature(MINILM) == {"bertscore_model": MINILM, "bertscore_layer": "2"}


@pytest.mark.parametrize(
    ("model", "layer"),
    [("FacebookAI/roberta-large", "17"), ("roberta-large", "17"), ("mine/roberta-large", "24")],
)
def test_a_tuned_model_is_known_with_or_without_its_owner(package, monkeypatch, model, layer):
    config = RobertaConfig(num_hidden_layers=24)
    monkeypatch.setattr("transformers.AutoConfig.from_pretrained", lambda name: config)
    assert bertscore_signature(model)["bertscore_layer"] == layer


def test_roberta_reads_a_space_before_the_first_word(package, tmp_path):
    torch.manual_seed(0)
    sizes = {"hidden_size": 12, "intermediate_size": 12, "num_hidden_layers": 1}
    RobertaModel(RobertaConfig(**sizes)).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained("facebook/bart-base").save_pretrained(tmp_path)  # RoBERTa's own
    score = bertscore(["Good luck"], ["So Good"], str(tmp_path))
    assert score == by_hand(tmp_path, 1, [" Good luck"], [" So Good"])
    assert score != by_hand(tmp_path, 1, ["Good luck"], ["So Good"])


def test_a_copy_scores_100_at_any_length_and_an_empty_text_0(package):
    long = "so sad " * 400
    score = bertscore([long, "", "Oh.", "Oh."], [long, "Oh.", " ", "Oh."], MINILM)
    assert score == pytest.approx(50, abs=1e-3)
    assert bertscore([""], ["Oh."], MINILM) == 0


@pytest.mark.parametrize(("predictions", "references"), [([], []), (["a", "b"], ["a"])])
def test_texts_must_come_in_pairs(predictions, references):
    with pytest.raises(InputError, match="a reference for each"):
        bertscore(predictions, references, MINILM)


def test_an_unfit_model_is_named(package, tmp_path):
    with pytest.raises(InputError, match=f"{tmp_path.name}: cannot be loaded"):
        bertscore_signature(str(tmp_path))
    with pytest.raises(InputError, match="bart-base: BERTScore needs an encoder alone"):
        bertscore_signature("facebook/bart-base")


def test_a_missing_extra_names_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "bert_score", None)
    with pytest.raises(InputError, match=r"pip install bert-score"):
        bertscore(["a"], ["a"], MINILM)
