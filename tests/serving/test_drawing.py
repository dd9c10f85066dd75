import torch
from torch.testing import assert_close
from transformers import TemperatureLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

from esc_models.serving.drawing import SeededDraw


def test_it_draws_as_often_as_transformers_own_sampling_would():
    scores = wanted = torch.tensor([[1.0, 3.0, 0.0, 2.0, 2.5, -1.0]])
    for warper in (TemperatureLogitsWarper(2.0), TopKLogitsWarper(4), TopPLogitsWarper(0.75)):
        wanted = warper(None, wanted)
    drawn = SeededDraw(list(range(4000)), 2.0, 4, 0.75)(None, scores.expand(4000, -1))
    assert_close(drawn.exp().mean(0), wanted.softmax(1)[0], atol=0.025, rtol=0)
