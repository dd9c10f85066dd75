import inspect
from types import MethodType

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from esc_models import DataCollatorForModern, InputError, MemoryCallback, add_lora
from esc_models import ModernForConditionalGeneration as Modern

SHORT = {"max_new_tokens": 8, "no_repeat_ngram_size": 1}


@pytest.fixture(scope="module")
def model(new_model):
    """Its decoder leans on the encoder, so that wrong inputs show in its words."""
    model = new_model()
    for layer in model.model.decoder.layers:
        layer.encoder_attn.v_proj.weight.data *= 5
        layer.encoder_attn.out_proj.weight.data *= 20
    return model


@pytest.fixture(scope="module")
def batch_of(sample):
    processor, data = sample
    return lambda *places: DataCollatorForModern(processor)([data["train"][n] for n in places])


def inputs(batch):
    return {key: value for key, value in batch.items() if "labels" not in key}


@settings(max_examples=15)
@given(st.lists(st.integers(0, 99), min_size=2, max_size=5))
def test_padding_and_batch_mates_change_nothing(model, batch_of, places):
    together, alone = model(**batch_of(*places)), [model(**batch_of(n)) for n in places]
    for n, one in enumerate(alone):
        assert_close(together.logits[n, : one.logits.size(1)], one.logits[0], atol=1e-4, rtol=0)
        assert_close(together.strategy_logits[n], one.strategy_logits[0])
    for term in ("loss", "generation_loss", "strategy_loss", "pattern_loss"):
        assert_close(together[term], torch.stack([one[term] for one in alone]).mean())


@pytest.mark.parametrize("beams", [1, 3])
def test_a_batch_generates_what_its_rows_do_alone(model, batch_of, beams):
    options = {"num_beams": beams, "num_return_sequences": beams, **SHORT}
    alone = [model.generate(**batch_of(n), **options) for n in (0, 7, 23)]
    assert not torch.equal(alone[0], alone[1])
    assert torch.equal(model.generate(**batch_of(0, 7, 23), **options), torch.cat(alone))


@pytest.mark.parametrize("options", [{}, {"num_beams": 3}, {"do_sample": True}])
def test_cached_equals_uncached_decoding(model, batch_of, options):
    def decode(use_cache):
        torch.manual_seed(0)
        details = {"return_dict_in_generate": True, "output_logits": True}
        return model.generate(**batch_of(0, 7), use_cache=use_cache, **details, **options, **SHORT)

    cached, uncached = decode(True), decode(False)
    assert cached.cache.get_seq_length() > 1
    assert torch.equal(cached.sequences, uncached.sequences)
    assert_close(cached.logits, uncached.logits, atol=1e-4, rtol=0)


def test_sampling_gives_several_different_sequences_for_each_row(model, batch_of):
    torch.manual_seed(0)
    ids = model.generate(**batch_of(0, 7), do_sample=True, num_return_sequences=3, **SHORT)
    assert len({tuple(row) for row in ids.tolist()}) == 6
    assert ids[:, :2].tolist() == [[2, 0]] * 6


@pytest.mark.parametrize("training", [False, True])
def test_gold_labels_cannot_change_generate(new_model, batch_of, training):
    model, batch = new_model().train(training), batch_of(0, 7)
    details = {"return_dict_in_generate": True, "output_logits": True, **SHORT}
    free = model.generate(**inputs(batch), **details).logits
    for gold in range(8):
        batch["strategy_labels"] = torch.tensor([gold, gold])
        assert_close(model.generate(**batch, **details).logits, free, atol=0, rtol=0)


def test_training_reads_the_gold_bank_and_evaluation_the_predicted_one(new_model, batch_of):
    model, batch = new_model(), batch_of(0, 7)
    MemoryCallback().attach(model)
    predicted = model(**batch).strategy_logits.argmax(1).tolist()
    batch["strategy_labels"] = torch.tensor([(predicted[0] + 1) % 8, -100])
    assert model(**batch).strategy_ids.tolist() == predicted
    assert model.train()(**batch).strategy_ids.tolist() == [(predicted[0] + 1) % 8, predicted[1]]


def test_a_strategy_is_forced_for_all_for_each_row_or_chosen_from_a_set(model, batch_of):
    source = inputs(batch_of(0, 7))

    def chosen(strategy):
        return [row["strategy"] for row in model.explain(model.encode(**source, strategy=strategy))]

    free = model.explain(model.encode(**source))[1]
    scores = free["strategy_scores"]
    least, second_least, *_ = sorted(scores, key=scores.get)
    assert sum(scores.values()) == pytest.approx(1)
    assert chosen("questions") == ["Question", "Question"]
    assert chosen(["Others", None]) == ["Others", free["strategy"]]
    assert chosen({least, second_least})[1] == second_least
    assert chosen([{"Information"}, least]) == ["Information", least]


@pytest.mark.parametrize(
    ("strategy", "message"),
    [
        ("Flattery", "unknown strategy 'Flattery'; this model has: Question, "),
        ({"Question", "Flattery"}, "unknown strategy 'Flattery'"),
        (3, "unknown strategy 3"),
        (set(), "set of strategies to choose from is empty"),
        (["Question"] * 3, "each of 2 conversation.*pass a set"),
    ],
)
def test_a_wrong_strategy_is_refused(model, batch_of, strategy, message):
    with pytest.raises(InputError, match=message):
        model.generate(**batch_of(0, 7), strategy=strategy)


def test_bare_ids_are_unpadded_and_warned_about(model, batch_of):
    batch = batch_of(0, 7)
    with pytest.warns(UserWarning, match="Without segment_ids"):
        bare = model.encode(batch["input_ids"])
    assert bare.attention_mask.sum(1).tolist() == (batch["attention_mask"].sum(1) + 1).tolist()


def test_max_length_wins_over_the_checkpoints_limit(model, batch_of):
    assert model.generate(**batch_of(0), max_length=5).shape == (1, 5)


def test_forward_does_not_ignore_a_strategy(model, batch_of):
    with pytest.raises(InputError, match="encode"):
        model(**batch_of(0), strategy="Question")


def test_a_model_without_memory_does_not_pretend_to_be_steered(new_model, batch_of):
    with pytest.raises(InputError, match="no memory"):
        new_model(use_memory=False).generate(**batch_of(0), strategy="Question")


def test_encoder_outputs_can_be_used_again_after_beam_search(model, batch_of):
    encoded = model.encode(**inputs(batch_of(0, 7)))
    first = model.generate(encoder_outputs=encoded, num_beams=3, **SHORT)
    assert torch.equal(model.generate(encoder_outputs=encoded, num_beams=3, **SHORT), first)


def test_every_parameter_has_a_finite_gradient_while_the_bank_is_empty(backbone, batch_of):
    model = Modern.from_backbone(backbone).train()
    MemoryCallback().attach(model)
    model(**batch_of(0, 7)).loss.backward()
    assert all(parameter.grad.isfinite().all() for parameter in model.parameters())


def test_an_offset_common_to_all_features_does_not_reach_the_classifiers(new_model, batch_of):
    model, batch = new_model(), batch_of(0, 7)
    before = model(**batch)
    for part in (model.memory.predictor, model.memory.extractor):
        part.encoder.layers[-1].final_layer_norm.bias.data += 3
    after = model(**batch)
    assert_close(after.strategy_logits, before.strategy_logits)
    assert_close(after.pattern_loss, before.pattern_loss)


def test_lora_takes_smaller_steps_in_the_two_classifying_encoders(new_model):
    model = add_lora(new_model(), r=4).get_base_model()
    parts = model.model, model.memory.predictor, model.memory.extractor
    assert [part.encoder.layers[0].fc1.scaling["default"] for part in parts] == [2, 0.5, 0.5]


def test_the_encoders_start_alike_but_share_only_the_token_embeddings(model):
    context = dict(model.model.encoder.named_parameters())
    for encoder in (model.memory.predictor.encoder, model.memory.extractor.encoder):
        for name, parameter in encoder.named_parameters():
            assert torch.equal(parameter, context[name])
            assert (parameter is context[name]) == (name == "embed_tokens.weight")


@pytest.mark.parametrize(
    "wrong", [{"memory_slots": 0}, {"strategies": ["a", "a"]}, {"slots": 3}, {"use_memory": "no"}]
)
def test_a_wrong_setting_is_named(backbone, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Modern.from_backbone(backbone, **wrong)


def test_it_writes_the_same_after_accelerate_undoes_mixed_precision(new_model, batch_of):
    model, batch = new_model(), inputs(batch_of(0))
    expected = model.generate(**batch, **SHORT)
    # What `unwrap_model(keep_fp32_wrapper=False)` leaves: `forward` without its decorator.
    model.forward = MethodType(inspect.unwrap(Modern.forward), model)
    assert model.generate(**batch, **SHORT).equal(expected)
