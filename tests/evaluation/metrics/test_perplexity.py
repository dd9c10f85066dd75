import math

import numpy as np
import pytest

from esc_models.core.errors import InputError
from esc_models.evaluation.metrics.perplexity import perplexity, reply_mean_perplexity

# One token of probability 1/16, then three of 1/2 each.
LOSSES, LENGTHS = [math.log(16), 3 * math.log(2)], [1, 3]


@pytest.mark.parametrize("column", [list, np.array])
def test_perplexity_weighs_tokens_and_the_reply_mean_weighs_replies(column):
    assert perplexity(column(LOSSES), column(LENGTHS)) == pytest.approx(128 ** (1 / 4))
    assert reply_mean_perplexity(column(LOSSES), column(LENGTHS)) == pytest.approx(32 ** (1 / 2))


@pytest.mark.filterwarnings("error")
def test_a_diverged_model_scores_infinity():
    assert perplexity([1e6], [1]) == math.inf


@pytest.mark.parametrize("measure", [perplexity, reply_mean_perplexity])
@pytest.mark.parametrize(
    ("lengths", "message"), [([1], "2 losses and 1 lengths"), ([1, 0], "reply 2: 0 tokens")]
)
def test_bad_lengths_are_refused(measure, lengths, message):
    with pytest.raises(InputError, match=message):
        measure(LOSSES, lengths)
