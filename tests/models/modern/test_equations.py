"""The paper's equations, each against numbers worked out by hand or with plain BART."""

import math

import pytest
import torch
from torch.testing import assert_close
from transformers import BartForConditionalGeneration

from esc_models import DataCollatorForModern
from esc_models.models.modern.losses import classification_loss, generation_loss, reply_losses
from esc_models.models.modern.memory import StrategyMemory, max_pool
from esc_models.models.modern.source import Segment


@pytest.fixture(scope="module")
def bart(backbone):
    return BartForConditionalGeneration.from_pretrained(backbone).eval()


@pytest.fixture
def row(sample):
    """One example with every segment in it, unpadded."""
    processor, data = sample
    example = next(example for example in data["train"] if len(example["concepts"]) > 1)
    return DataCollatorForModern(processor)([example])


def only(row, *segments):
    return row["input_ids"][torch.isin(row["segment_ids"], torch.tensor(segments))][None]


def test_max_pooling_takes_each_features_largest_value_outside_the_padding():
    states = torch.tensor([[[1.0, -5.0], [-2.0, -3.0], [9.0, 9.0]]])
    assert max_pool(states, torch.tensor([[1, 1, 0]])).tolist() == [[1.0, -3.0]]


def test_equation_3_is_barts_encoder_on_situation_history_and_concepts(new_model, bart, row):
    encoded = new_model().encode(row["input_ids"], row["attention_mask"], row["segment_ids"])
    expected = bart.model.encoder(row["input_ids"]).last_hidden_state
    assert_close(encoded.last_hidden_state[encoded.attention_mask.bool()][1:], expected[0])


def test_equations_4_and_5_classify_the_pooled_reply(new_model, bart, row):
    model = new_model()
    pattern = bart.model.encoder(row["labels"]).last_hidden_state[0].max(0).values
    head = model.memory.extractor.head
    odds = (head.weight @ (pattern - pattern.mean()) + head.bias).exp()
    assert_close(model(**row).pattern_loss, -(odds[row["strategy_labels"][0]] / odds.sum()).log())


def test_equations_8_and_9_read_the_history_without_situation_or_concepts(new_model, bart, row):
    model = new_model()
    history = only(row, Segment.HISTORY, Segment.EMOTION)
    s = bart.model.encoder(history).last_hidden_state[0].max(0).values
    first, _, second = model.memory.predictor.head
    logits = second.weight @ (first.weight @ (s - s.mean()) + first.bias).tanh() + second.bias
    output = model(**row)
    assert_close(output.strategy_logits[0], logits)
    assert output.strategy_ids.item() == logits.sigmoid().argmax()
    assert_close(output.strategy_loss, logits.exp().sum().log() - logits[row["strategy_labels"][0]])


def test_equation_10_pools_what_each_context_token_reads_from_the_bank():
    memory = StrategyMemory(strategies=2, slots=3, width=2, heads=1)
    memory.fusion.in_proj_weight.data = torch.eye(2).repeat(3, 1)
    memory.fusion.out_proj.weight.data = torch.eye(2)
    # Scaled by 1/√2, the two tokens weigh the two patterns 3:1 and 1:4. The third is padding.
    context = math.sqrt(2) * torch.tensor([[[math.log(3), 0], [0, math.log(4)], [50, 0]]])
    memory.write(torch.tensor([[7.0, 7.0], [1.0, 0.0], [0.0, 1.0]]), torch.tensor([0, 1, 1]))
    m = memory(context, torch.tensor([[1, 1, 0]]), torch.tensor([1]))
    assert_close(m, torch.tensor([[3 / 4, 4 / 5]]))


def test_equation_11_is_barts_decoder_on_m_before_h(new_model, bart, row):
    model = new_model()
    output = model(**row)
    h = bart.model.encoder(row["input_ids"]).last_hidden_state
    g = output.strategy_ids.item()
    bank = model.memory.patterns[g, -model.memory.filled[g] :][None]
    m = model.memory.fusion(h, bank, bank)[0].max(1, keepdim=True).values
    expected = bart(encoder_outputs=(torch.cat([m, h], 1),), labels=row["labels"]).logits
    assert_close(output.logits, expected)


def test_equation_12_averages_within_each_reply_and_skips_the_start_token():
    logits = torch.tensor([1 / 8, 1 / 8, 1 / 4, 1 / 2]).log().expand(2, 4, 4)
    labels = torch.tensor([[0, 3, 3, 2], [0, 2, -100, -100]])
    losses, lengths = reply_losses(logits, labels, bos_token_id=0)
    assert_close(losses, torch.tensor([4.0, 2.0]) * math.log(2))
    assert lengths.tolist() == [3, 1]
    assert generation_loss(losses, lengths).item() == pytest.approx((4 / 3 + 2) / 2 * math.log(2))


def test_a_reply_without_a_strategy_adds_no_classification_loss():
    logits = torch.tensor([[1 / 4, 3 / 4], [1 / 2, 1 / 2]]).log()
    assert classification_loss(logits, torch.tensor([0, -100])).item() == pytest.approx(math.log(2))
    assert classification_loss(logits, torch.tensor([-100, -100])).item() == 0


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, (0.3, 0.1)),
        ({"strategy_loss_weight": 0}, (0, 0.1)),
        ({"pattern_loss_weight": 0}, (0.3, 0)),
    ],
)
def test_equation_13_weighs_the_terms_and_a_zero_ablates_one(new_model, row, settings, weights):
    out = new_model(**settings)(**row)
    auxiliary = weights[0] * out.strategy_loss + weights[1] * out.pattern_loss
    assert_close(out.loss, out.generation_loss + auxiliary)


@pytest.mark.parametrize(
    ("settings", "knowledge"),
    [
        ({}, [Segment.EMOTION, Segment.CONCEPT]),
        ({"use_emotions": False}, [Segment.CONCEPT]),
        ({"use_concepts": False}, [Segment.EMOTION]),
        ({"use_emotions": False, "use_concepts": False}, []),
    ],
)
def test_without_memory_it_is_plain_bart_on_what_is_left(new_model, bart, row, settings, knowledge):
    output = new_model(use_memory=False, **settings)(**row)
    source = only(row, Segment.SITUATION, Segment.HISTORY, *knowledge)
    assert_close(output.logits, bart(source, labels=row["labels"]).logits)
    assert output.pattern_loss is None


def test_the_three_perplexities_read_the_predicted_the_gold_and_every_bank(new_model, row):
    model = new_model()
    labels, _ = row.pop("labels"), row.pop("strategy_labels")
    forced = [
        model(encoder_outputs=model.encode(**row, strategy=name), labels=labels).reply_losses.item()
        for name in model.config.strategies
    ]
    encoded = model.encode(**row)
    predicted = encoded.strategy_ids.item()
    gold = max(range(8), key=lambda g: abs(forced[g] - forced[predicted]))
    losses, lengths = model.score_replies(encoded, labels, torch.tensor([gold]))
    chances = encoded.strategy_logits[0].softmax(0).tolist()
    marginal = -math.log(sum(p * math.exp(-loss) for p, loss in zip(chances, forced, strict=True)))
    assert abs(forced[gold] - forced[predicted]) > 1e-2
    assert losses["perplexity"].item() == pytest.approx(forced[predicted], abs=1e-4)
    assert losses["perplexity_gold_strategy"].item() == pytest.approx(forced[gold], abs=1e-4)
    assert losses["perplexity_marginal"].item() == pytest.approx(marginal, abs=1e-4)
    assert lengths.item() == labels.size(1) - 1
