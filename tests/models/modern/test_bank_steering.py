"""The banks of a trained model hold its strategies, and nothing else does."""

import copy

import pytest
import torch
from torch.testing import assert_close

from esc_models import (
    DataCollatorForModern,
    MemoryCallback,
    ModernForConditionalGeneration,
    ModernProcessor,
    add_lora,
)
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import cut_examples
from esc_models.models.modern.memory import StrategyMemory
from esc_models.training.reading import read_recipe

REPLIES = {
    "Question": "What happened?",
    "Providing Suggestions": "You could talk to a friend.",
    "Information": "It takes time.",
}
TROUBLES = ["I lost my job.", "I can't sleep."]
FORM = {"turn_causal": True, "shared_encoder": True, "bank_steering": True, "dropout": 0.0}


@pytest.fixture(scope="module")
def processor(backbone):
    return ModernProcessor.from_backbone(
        backbone, emotions=None, turn_causal=True, strategies=list(REPLIES)
    )


@pytest.fixture(scope="module")
def trained(backbone, processor):
    """Each trouble has every reply, so only the strategy tells which to write."""
    rows = []
    for trouble in TROUBLES:
        for name, reply in REPLIES.items():
            talk = Dialogue((Utterance("seeker", trouble), Utterance("supporter", reply, name)))
            [source], [example] = processor.encode(talk, [1]), cut_examples(talk, "merged")
            rows += processor.pack([source | processor.encode_reply(example)])
    batch = DataCollatorForModern(processor)(rows)
    torch.manual_seed(0)
    model = ModernForConditionalGeneration.from_backbone(
        backbone, strategies=list(REPLIES), memory_slots=4, **FORM
    )
    optimiser, callback = torch.optim.AdamW(model.train().parameters(), 3e-3), MemoryCallback()
    callback.attach(model)
    for _ in range(80):
        model(**batch).loss.backward()
        optimiser.step()
        optimiser.zero_grad()
        callback.write(model)
    return model.eval()


@pytest.fixture
def model(trained):
    return copy.deepcopy(trained)


def forced(model, processor):
    inputs = processor([TROUBLES[0]] * len(REPLIES), return_tensors="pt")
    return processor.decode_replies(model.generate(**inputs, strategy=list(REPLIES)))


def logits(model, processor, choices):
    inputs = processor([TROUBLES[0]] * len(choices), return_tensors="pt")
    starts = torch.tensor([[2, 0]] * len(choices))
    encoded = model.encode(**inputs, strategy=choices)
    return model(encoder_outputs=encoded, decoder_input_ids=starts).logits


def test_swapping_two_banks_swaps_what_their_strategies_write(model, processor):
    question, suggestion, information = REPLIES.values()
    assert forced(model, processor) == [question, suggestion, information]
    model.memory.patterns[:2] = model.memory.patterns[[1, 0]]
    assert forced(model, processor) == [suggestion, question, information]


def test_with_empty_banks_no_strategy_reaches_the_decoder(model, processor):
    model.memory.patterns.zero_()
    model.memory.filled.zero_()
    first, *others = logits(model, processor, list(REPLIES))
    assert_close(others, [first, first])


def test_the_steering_strength_moves_only_a_forced_strategy(model, processor):
    choices = ["Question", {"Question", "Information"}, None]
    plain = logits(model, processor, choices)
    model.config.steering_strength = 3
    strong = logits(model, processor, choices)
    assert not torch.allclose(strong[0], plain[0], atol=0.01)
    assert_close(strong[1:], plain[1:])


def test_a_banks_contrast_is_its_mean_less_that_of_the_banks_in_use():
    memory = StrategyMemory(strategies=3, slots=4, width=1, heads=1)
    memory.write(torch.tensor([[1.0], [3.0], [8.0]]), torch.tensor([0, 0, 2]))
    assert_close(memory.contrasts(), torch.tensor([[-1], [0], [1]]) / 2**0.5)


def test_a_slight_difference_between_two_banks_is_enlarged_fivefold():
    memory = StrategyMemory(strategies=3, slots=1, width=2, heads=1)
    memory.write(torch.tensor([[2, 0], [-1, 0.01], [-1, -0.01]]), torch.arange(3))
    [wide, slight] = memory.contrasts()[1].tolist()
    assert slight / wide == pytest.approx(-0.01 * 1.5**4, rel=0.01)


def test_lora_leaves_out_the_lowest_layers_of_the_encoder_alone(new_model):
    whole, rest = (
        set(add_lora(new_model(**FORM, lora_skipped_layers=n)).targeted_module_names)
        for n in (0, 1)
    )
    assert whole - rest == {name for name in whole if "encoder.layers.0." in name} != set()


def test_without_memory_lacks_the_memory_and_nothing_else(backbone, processor):
    def weights(*flags):
        recipe = read_recipe("modern-cpu", [f"--backbone={backbone}", *flags])[0]
        return recipe.new_model(processor).state_dict().keys(), recipe

    full, recipe = weights()
    ablated, without = weights(*recipe.spec.ablations["without-memory"])
    assert without == recipe.changed(use_memory=False)
    parts = {key.removeprefix("memory.").partition(".")[0] for key in full ^ ablated}
    assert parts == {"extractor", "reply_reader", "patterns", "filled", "fusion", "writer"}
