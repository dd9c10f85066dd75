"""A MODERN checkpoint as the backbone, and replies without a strategy."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from esc_models import (
    InputError,
    MemoryCallback,
    ModernForConditionalGeneration,
    ModernProcessor,
    add_lora,
    load_pretrained,
)
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import cut_examples
from esc_models.data.strategies import STRATEGIES

FORM = {"turn_causal": True, "shared_encoder": True, "strategy_embedding": True}
ROWS = {
    "memory.patterns",
    "memory.filled",
    "strategy_embedding.weight",
    "memory.extractor.head.weight",
    "memory.extractor.head.bias",
    "memory.predictor.head.2.weight",
    "memory.predictor.head.2.bias",
}


def labelled(*names):
    turns = (
        (Utterance("seeker", "I lost my job."), Utterance("supporter", "What happened?", name))
        for name in names
    )
    return Dialogue(sum(turns, ()))


def disturb(model):
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter.data += 0.05 * torch.randn_like(parameter)
    return model


@pytest.fixture(scope="module")
def earlier(new_model, backbone, tmp_path_factory):
    """The folder of an adapter whose every strategy has rows and an offset of its own."""
    folder = tmp_path_factory.mktemp("earlier")
    model = new_model(**FORM, steering_strength=2, strategy_offsets=[*range(1, 9)])
    model.generation_config.max_new_tokens = 7
    disturb(add_lora(model, r=2)).save_pretrained(folder)
    ModernProcessor.from_backbone(
        backbone, emotions=None, turn_causal=True, max_source_length=80
    ).save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def before(earlier):
    return load_pretrained(earlier)[0].state_dict()


@settings(max_examples=8)
@given(st.lists(st.integers(0, 10), min_size=1, unique=True), st.sampled_from([str, str.upper]))
def test_strategies_that_stay_keep_their_rows_in_any_order_and_new_ones_start_empty(
    earlier, before, places, spell
):
    names = [spell([*STRATEGIES, "Greeting", "提问", "a|b"][place]) for place in places]
    model = ModernForConditionalGeneration.from_backbone(earlier, strategies=names)
    after = model.state_dict()
    assert_close(*({k: w[k] for k in before.keys() - ROWS} for w in (after, before)))
    assert model.config.strategy_offsets == [place + 1 if place < 8 else 0 for place in places]
    for row, place in enumerate(places):
        if place < 8:
            assert all(torch.equal(after[key][row], before[key][place]) for key in ROWS)
        else:
            assert not model.memory.filled[row]
            assert not model.memory.patterns[row].any()


def test_a_new_strategys_embedding_starts_between_those_that_stay(earlier):
    names = ["Question", "Greeting", "Others"]
    model = ModernForConditionalGeneration.from_backbone(earlier, strategies=names)
    question, greeting, others = model.strategy_embedding.weight
    assert_close(greeting, (question + others) / 2)


def test_without_settings_it_is_the_checkpoints_model(earlier, before):
    model = ModernForConditionalGeneration.from_backbone(earlier)
    assert_close(model.state_dict(), before, atol=0, rtol=0)
    assert (model.config.steering_strength, model.generation_config.max_new_tokens) == (2, 7)


@pytest.mark.parametrize("names", [["Greeting", "Question"], STRATEGIES[::-1]])
def test_an_adapter_opens_on_an_adapter_that_has_other_strategies(earlier, names, tmp_path):
    model = ModernForConditionalGeneration.from_backbone(earlier, strategies=names)
    adapted = disturb(add_lora(model, r=2))
    adapted.save_pretrained(tmp_path)
    opened = ModernForConditionalGeneration.from_pretrained(tmp_path)
    assert opened.config.strategies == list(names)
    assert_close(opened.state_dict(), adapted.merge_and_unload().state_dict())


def test_the_processor_takes_the_datas_strategies_unless_it_has_none(earlier):
    processor = ModernProcessor.from_backbone(earlier)
    assert (processor.max_source_length, processor.knowledge.emotions) == (80, None)
    assert processor.fit([labelled("Greeting", "Others")]).strategies == ["Others", "Greeting"]
    assert processor.fit([labelled(None)]).strategies == [*STRATEGIES]


def test_a_loaded_processor_still_only_gains_strategies(earlier):
    fitted = ModernProcessor.from_pretrained(earlier).fit([labelled("Greeting")])
    assert fitted.strategies == [*STRATEGIES, "Greeting"]


def test_a_setting_that_the_checkpoint_decided_otherwise_is_refused(earlier):
    with pytest.raises(InputError, match=r"memory_slots=4.*leave out memory_slots=9"):
        ModernForConditionalGeneration.from_backbone(earlier, memory_slots=9)
    with pytest.raises(InputError, match="leave out turn_causal=False"):
        ModernProcessor.from_backbone(earlier, turn_causal=False)
    with pytest.raises(InputError, match="no setting 'slots'"):
        ModernForConditionalGeneration.from_backbone(earlier, slots=9)


@pytest.mark.parametrize("form", [{}, FORM], ids=["the paper's", "turn-causal"])
@pytest.mark.parametrize("names", [STRATEGIES, []], ids=["eight", "none"])
def test_an_unlabelled_turn_trains_the_generator_and_no_classifier_or_bank(backbone, form, names):
    model = ModernForConditionalGeneration.from_backbone(backbone, strategies=names, **form).train()
    processor = ModernProcessor.from_backbone(
        backbone, emotions=None, strategies=names, turn_causal=bool(form)
    )
    dialogue = labelled(None, None)
    rows = [
        processor.encode(dialogue, [example.start])[0]
        | processor.encode_reply(example)
        | {"id": example.id}
        for example in cut_examples(dialogue, "merged")
    ]
    batch = processor.collate(list(processor.pack(rows)))
    MemoryCallback().attach(model)
    output = model(**{name: torch.from_numpy(array) for name, array in batch.items()})
    output.loss.backward()
    MemoryCallback().write(model)
    assert output.loss == output.generation_loss > 0
    assert model.model.decoder.layers[0].fc1.weight.grad.any()
    assert model.model.encoder.layers[0].fc1.weight.grad.any()
    assert not model.memory.predictor.head[2].weight.grad.any()
    assert not model.memory.extractor.head.weight.grad.any()
    assert not model.memory.filled.any()
    assert not model.memory.patterns.any()
