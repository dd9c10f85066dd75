import math

import pytest
import torch
from datasets import Dataset

from esc_models.models.modern.recipe import balancing_offsets


@pytest.mark.parametrize("labels", [[0, 0, -100, 0, 0, 2], [[0, 0, -100], [0], [0, 2]]])
def test_a_strategy_four_times_rarer_gains_the_log_of_two_at_half_balance(labels):
    rows = Dataset.from_dict({"strategy_labels": labels})
    assert balancing_offsets(rows, 3, 0.5) == pytest.approx([0, 0, math.log(2)], abs=1e-4)


def test_offsets_change_the_choice_but_not_the_probabilities_or_a_forced_strategy(
    new_model, processor
):
    inputs = processor("Hello", return_tensors="pt")
    plain = new_model().encode(**inputs)
    rarest = int(plain.strategy_logits.argmin())
    model = new_model(strategy_offsets=[50 * (n == rarest) for n in range(8)])
    assert plain.strategy_ids != rarest == model.encode(**inputs).strategy_ids
    assert torch.equal(model.encode(**inputs).strategy_logits, plain.strategy_logits)
    forced = model.encode(**inputs, strategy=model.config.strategies[rarest - 1])
    assert forced.strategy_ids == (rarest - 1) % 8
