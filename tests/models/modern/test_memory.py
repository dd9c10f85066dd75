from collections import deque

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoModel

from esc_models import ModernForConditionalGeneration
from esc_models.models.modern.memory import StrategyMemory


def write(bank, numbers, strategies):
    patterns = torch.tensor(numbers, dtype=torch.float)[:, None].expand(-1, bank.patterns.size(2))
    bank.write(patterns, torch.tensor(strategies, dtype=torch.long))


def held(bank, strategy):
    patterns, in_use = bank.read(torch.tensor([strategy]))
    return patterns[in_use][:, 0].tolist()


def new_bank():
    return StrategyMemory(strategies=3, slots=3, width=2, heads=1)


def test_equations_6_and_7_append_and_then_drop_the_oldest():
    bank = new_bank()
    write(bank, [1, 2, 3], [0, 1, 0])
    assert [held(bank, g) for g in range(3)] == [[1, 3], [2], []]
    write(bank, [4, 5, 6], [0, -100, 0])
    assert [held(bank, g) for g in range(3)] == [[3, 4, 6], [2], []]


@given(st.lists(st.lists(st.sampled_from([0, 1, 2, -100]), max_size=9), max_size=6))
def test_the_bank_holds_what_bounded_queues_would(steps):
    bank, queues, count = new_bank(), {g: deque(maxlen=3) for g in (0, 1, 2, -100)}, 0
    for strategies in steps:
        numbers = range(count + 1, (count := count + len(strategies)) + 1)
        write(bank, numbers, strategies)
        for number, strategy in zip(numbers, strategies, strict=True):
            queues[strategy].append(number)
    assert [held(bank, g) for g in range(3)] == [list(queues[g]) for g in range(3)]


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_order_and_precision_outlast_saving_and_loading(backbone, tmp_path, dtype):
    model = ModernForConditionalGeneration.from_backbone(backbone, memory_slots=3)
    write(model.memory, [1001, 1002, 1003, 1004, 1005], [0, 0, 0, 0, 1])
    model.save_pretrained(tmp_path)
    loaded = AutoModel.from_pretrained(tmp_path, dtype=dtype)
    write(loaded.memory, [1006, 1007], [0, 1])
    assert [held(loaded.memory, g) for g in range(3)] == [[1003, 1004, 1006], [1005, 1007], []]
    assert loaded.memory.filled.dtype == torch.long
    ids = torch.tensor([[0, 9, 2]])
    assert loaded(ids, segment_ids=0 * ids, labels=ids).logits.dtype == dtype
