"""MODERN under the stock Seq2SeqTrainer."""

import copy
import json
import math

import pytest
import torch
from torch.testing import assert_close
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments, TrainerCallback

from esc_models import (
    DataCollatorForModern,
    InputError,
    MemoryCallback,
    ModernForConditionalGeneration,
    ModernProcessor,
    ReplyMetrics,
    add_lora,
    load_esconv,
    load_pretrained,
)
from esc_models.training.arguments import check_arguments


@pytest.fixture
def fresh(backbone):
    def make(lora=False, **settings):
        torch.manual_seed(0)
        model = ModernForConditionalGeneration.from_backbone(
            backbone, **{"dropout": 0.0} | settings
        )
        return add_lora(model, r=2) if lora else model

    return make


@pytest.fixture
def trainer_for(sample, tmp_path):
    def make(model, callbacks=None, sample=sample, **arguments):
        processor, data = sample
        defaults = {"max_steps": 3, "learning_rate": 1e-3, "save_strategy": "no", "use_cpu": True}
        return Seq2SeqTrainer(
            model,
            Seq2SeqTrainingArguments(tmp_path, disable_tqdm=True, **defaults | arguments),
            train_dataset=data["train"],
            eval_dataset=data["validation"],
            processing_class=processor,
            data_collator=DataCollatorForModern(processor),
            compute_metrics=ReplyMetrics(processor, meteor=False),
            callbacks=[MemoryCallback()] if callbacks is None else callbacks,
        )

    return make


def trained(trainer):
    trainer.train()
    return trainer.model


def test_forgetting_the_callback_is_an_error_that_names_it(fresh, trainer_for):
    with pytest.raises(InputError, match=r"callbacks=\[MemoryCallback\(\)\]"):
        trainer_for(fresh(), callbacks=[]).train()


def test_a_reply_never_reads_its_own_pattern(fresh, trainer_for):
    model, seen = fresh(), []
    model.memory.register_forward_hook(lambda bank, *_: seen.append(bank.filled.sum().item()))
    trainer_for(model, per_device_train_batch_size=4, gradient_accumulation_steps=2).train()
    assert seen == [0, 0, 8, 8, 16, 16]
    assert model.memory.filled.sum() == 24


def test_the_bank_holds_equation_4_of_each_reply_under_its_gold_strategy(
    fresh, trainer_for, sample
):
    before = fresh()
    model = trained(trainer_for(fresh(), max_steps=1, train_sampling_strategy="sequential"))
    rows = list(sample[1]["train"].take(8))
    for strategy, count in enumerate(model.memory.filled.tolist()):
        replies = [torch.tensor([r["labels"]]) for r in rows if r["strategy_labels"] == strategy]
        assert count == len(replies)
        for slot, reply in enumerate(replies, -count):
            expected = before.memory.extractor.encoder(reply).last_hidden_state[0].amax(0)
            assert_close(model.memory.patterns[strategy, slot], expected)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize(
    "arguments",
    [
        {"per_device_train_batch_size": 2, "gradient_accumulation_steps": 4},
        {"activation_checkpointing": True},
        {"remove_unused_columns": False},
    ],
)
def test_how_a_step_is_computed_does_not_change_it(fresh, trainer_for, lora, arguments):
    # Plain SGD without clipping, since Adam would hide a wrongly scaled loss.
    sgd = {"optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0}
    expected = trained(trainer_for(fresh(lora), **sgd)).state_dict()
    actual = trained(trainer_for(fresh(lora), **sgd, **arguments)).state_dict()
    assert_close(actual, expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("lora", [False, True])
@pytest.mark.parametrize("bf16", [False, True])
def test_training_moves_every_trainable_parameter(fresh, trainer_for, lora, bf16):
    model = fresh(lora)
    before = copy.deepcopy(model.state_dict())
    trainer_for(model, bf16=bf16).train()
    still = [
        n for n, p in model.named_parameters() if p.requires_grad and torch.equal(p, before[n])
    ]
    # A key's bias shifts all of a query's scores alike, so it has no gradient to speak of.
    assert [name for name in still if not name.endswith("k_proj.bias")] == []
    assert (model.memory.patterns.dtype, model.memory.filled.sum()) == (torch.float32, 24)


@pytest.mark.parametrize("lora", [False, True])
def test_the_best_checkpoint_by_perplexity_comes_back_with_its_bank(fresh, trainer_for, lora):
    class Spoil(TrainerCallback):
        def on_step_end(self, args, state, control, model, **kwargs):
            model.final_logits_bias[0, 5] = 50 * (state.global_step == 3)

        def on_evaluate(self, args, state, control, model, **kwargs):
            model.final_logits_bias.zero_()

    steps = {"eval_strategy": "steps", "save_strategy": "steps", "eval_steps": 1, "save_steps": 1}
    best = {"metric_for_best_model": "perplexity", "greater_is_better": False}
    trainer = trainer_for(
        fresh(lora), [MemoryCallback(), Spoil()], load_best_model_at_end=True, **steps, **best
    )
    model = trained(trainer)
    assert trainer.state.best_global_step == 2
    assert model.memory.filled.sum() == 16
    assert trainer.evaluate()["eval_perplexity"] == pytest.approx(trainer.state.best_metric)
    stored, _ = load_pretrained(trainer.state.best_model_checkpoint)
    assert torch.equal(stored.memory.patterns, model.memory.patterns)


@pytest.mark.parametrize("label_names", [None, ["labels"]])
def test_reply_metrics_give_perplexity_and_strategy_scores(
    new_model, trainer_for, sample, label_names
):
    model, (processor, data) = new_model(), sample
    loss = tokens = right = 0
    for row in data["validation"]:
        output = model(**DataCollatorForModern(processor)([row]))
        chances = output.logits[0].log_softmax(-1)
        loss -= sum(chances[n, token].item() for n, token in enumerate(row["labels"]) if n)
        tokens += len(row["labels"]) - 1
        right += output.strategy_logits.argmax().item() == row["strategy_labels"]
    scores = trainer_for(model, label_names=label_names).evaluate()
    assert scores["eval_perplexity"] == pytest.approx(math.exp(loss / tokens), rel=1e-4)
    assert scores["eval_strategy_accuracy"] == pytest.approx(100 * right / len(data["validation"]))


def test_a_tiny_model_learns_replies_that_only_the_strategy_tells_apart(
    backbone, fresh, trainer_for, tmp_path
):
    replies = {"Question": "What happened?", "Information": "Sleep helps.", "Others": "Take care."}
    usual = {"I lost my job.": "Question", "I feel tired.": "Information"}
    rows = [
        {"split": split, "dialog": [
            {"speaker": "usr", "text": text},
            {"speaker": "sys", "text": replies[strategy], "strategy": strategy},
        ]}
        for split in ("train", "validation")
        for text in usual
        for strategy in [*replies, usual[text], usual[text]]
    ]  # fmt: skip
    (tmp_path / "toy.json").write_text(json.dumps(rows))
    toy = load_esconv(tmp_path / "toy.json", ModernProcessor.from_backbone(backbone, emotions=None))
    processor = toy[0]
    model = fresh(strategies=processor.strategies, memory_slots=4)
    arguments = {"max_steps": 150, "per_device_train_batch_size": 10, "learning_rate": 3e-3}
    trainer = trainer_for(model, sample=toy, predict_with_generate=True, **arguments)
    trainer.train()

    inputs = processor(list(usual), return_tensors="pt")
    model.eval()
    assert processor.decode_replies(model.generate(**inputs)) == ["What happened?", "Sleep helps."]
    for strategy, reply in replies.items():
        assert processor.decode_replies(model.generate(**inputs, strategy=strategy)) == [reply] * 2
    # Six of ten references are the usual reply; the others share one full stop among them.
    # With the gold strategy leaking through the Trainer, the score would be 100.
    assert trainer.evaluate()["eval_bleu1"] == pytest.approx(100 * (6 * 3 + 1) / 30)


def test_a_model_with_other_strategies_than_the_processors_is_refused(
    fresh, trainer_for, processor
):
    with pytest.raises(InputError, match=r"strategies=processor\.strategies"):
        trainer_for(fresh(strategies=processor.strategies[::-1])).train()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"metric_for_best_model": "perplexity"}, "worst checkpoint.*greater_is_better to False"),
        ({"label_smoothing_factor": 0.1}, "drop the strategy, pattern or concept losses"),
        ({"predict_with_generate": True, "metric_for_best_model": "perplexity"}, "no perplexity"),
    ],
)
def test_settings_that_would_spoil_a_run_are_refused(fresh, trainer_for, arguments, message):
    with pytest.raises(InputError, match=message):
        trainer_for(fresh(), **arguments).train()


def test_data_parallel_is_refused_in_favour_of_torchrun(tmp_path, monkeypatch):
    monkeypatch.setattr(Seq2SeqTrainingArguments, "n_gpu", 2)
    with pytest.raises(InputError, match="torchrun"):
        check_arguments(Seq2SeqTrainingArguments(tmp_path))
