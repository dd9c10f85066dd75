import math
from pathlib import Path

import evaluate
import pytest

from esc_models.core.errors import InputError
from esc_models.evaluation.metrics.modules import load_metric


@pytest.fixture
def load(tmp_path):
    return lambda name: load_metric(name, cache_dir=str(tmp_path))


def test_examples_and_batches_are_scored_together_and_then_forgotten(load):
    metric = load("strategy")
    metric.add(prediction="Question", reference="Question")
    metric.add_batch(predictions=["Others"] * 3, references=["Question"] * 3)
    assert metric.compute()["strategy_accuracy"] == 25
    assert metric.compute(predictions=["Others"], references=["Others"])["strategy_accuracy"] == 100


@pytest.mark.parametrize("batched", [False, True])
def test_text_and_perplexity_combine(load, batched):
    both = evaluate.combine([load("text"), load("perplexity")])
    inputs = {
        "predictions": ["so sad"],
        "references": ["so glad"],
        "losses": [3 * math.log(5)],
        "lengths": [3],
    }
    if batched:
        both.add_batch(**inputs)
    scores = both.compute(**({} if batched else inputs), meteor=False)
    assert (scores["bleu1"], scores["perplexity"]) == pytest.approx((50, 5))
    assert scores["meteor"] is None


def test_texts_stay_in_memory_or_between_processes_in_their_owners_folder(load, tmp_path):
    metric = load("text")
    metric.add(prediction="Priya", reference="Priya")
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]
    own = Path(load_metric("text", num_process=2, experiment_id="two").data_dir).parents[1]
    assert own.stat().st_mode & 0o077 == 0


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(InputError, match="'bleu'; use one of text, strategy, perplexity"):
        load_metric("bleu")
