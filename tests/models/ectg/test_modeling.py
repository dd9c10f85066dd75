import shutil

import pytest
import torch
from safetensors.torch import load_file, save_file
from torch.testing import assert_close
from transformers import (
    AutoModel,
    AutoModelForSeq2SeqLM,
    AutoProcessor,
    BartConfig,
    BartModel,
    GenerationConfig,
    Seq2SeqTrainer,
    Seq2SeqTrainingArguments,
    TextIteratorStreamer,
)

from esc_models import (
    DataCollatorForEctg,
    EctgCallback,
    EctgConfig,
    EctgForConditionalGeneration,
    InputError,
    add_lora,
    load_empathetic_dialogues,
    load_pretrained,
)
from esc_models.core.inference import pack_for_inference

FORMS = {
    "bart": {},
    "bert": {"generator": "bert"},
    "without graph": {"use_graph": False},
    "without copy": {"use_copy": False},
}
every_form = pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
generators = pytest.mark.parametrize("generator", ["bart", "bert"])
LONG = [
    {"role": "user", "content": "My exam is over and my car is in a ditch."},
    {"role": "assistant", "content": "And the grade?"},
    {"role": "user", "content": "My dog has a fever and a ball."},
]
CONVERSATIONS = ["My dog has a ball.", LONG, "Hm."]


def write(model, processor, conversations, concepts=None, **options):
    inputs = processor(conversations, concepts=concepts, return_tensors="pt")
    return processor.decode_replies(model.generate(**inputs, **{"max_new_tokens": 12} | options))


@generators
def test_each_place_has_a_distribution_and_the_loss_is_that_of_the_labels(toy, generator):
    model, _, batch = toy(generator, concept_loss_weight=0.5)
    output = model(**batch)
    real = batch["labels"] >= 0
    assert_close(output.logits.exp().sum(2)[real], torch.ones(int(real.sum())))
    by_hand = -output.logits[real].gather(1, batch["labels"][real][:, None]).mean()
    assert_close(output.generation_loss, by_hand)
    assert_close(output.loss, by_hand + output.insertion_loss + 0.5 * output.concept_loss)


def test_the_concept_loss_of_even_attention_by_hand(toy):
    model, processor, _ = toy()
    for weight in model.concept_decoder.attention.parameters():
        weight.data.zero_()
    inputs = processor("An exam.", return_tensors="pt")
    # "exam" offers "grade" and the stop, and then only the stop. "vet" is not on offer.
    gold = torch.tensor([processor.graph.numbers(["vet", "grade"])])
    labels = {"labels": torch.tensor([[9, 2]]), "token_concepts": torch.tensor([[-1, -1]])}
    loss = model(**inputs, **labels, concept_labels=gold).concept_loss
    assert_close(loss, (torch.tensor(2.0).log() + 0) / 2)


@every_form
def test_padding_changes_nothing(toy, form):
    model, processor, _ = toy(**form, stop_threshold=0.9)
    alone = [write(model, processor, [one])[0] for one in CONVERSATIONS]
    assert write(model, processor, CONVERSATIONS) == alone
    labels = torch.tensor([[9, 10, 2, -100], [9, 11, 12, 2], [2, -100, -100, -100]])
    together = model(**processor(CONVERSATIONS, return_tensors="pt"), labels=labels)
    for n, one in enumerate(CONVERSATIONS):
        own = labels[n : n + 1, : int((labels[n] >= 0).sum())]
        output = model(**processor([one], return_tensors="pt"), labels=own)
        assert_close(output.reply_losses[0], together.reply_losses[n])
        assert output.concept_ids[0].tolist() == together.concept_ids[n].tolist()


def test_padding_changes_no_auxiliary_loss(toy, toy_corpus):
    model, processor, batch = toy()
    rows = load_empathetic_dialogues(toy_corpus, processor)[1]["validation"]
    alone = [model(**DataCollatorForEctg(processor)([row])) for row in rows]
    for term in ("concept_loss", "insertion_loss"):
        assert_close(model(**batch)[term], torch.stack([output[term] for output in alone]).mean())


@generators
@pytest.mark.parametrize("beams", [1, 3])
def test_cached_decoding_equals_uncached(toy, generator, beams):
    model, processor, _ = toy(generator)
    inputs = processor(CONVERSATIONS, return_tensors="pt")
    options = {"num_beams": beams, "max_new_tokens": 6, "output_logits": True}
    cached, uncached = (
        model.generate(**inputs, use_cache=use, return_dict_in_generate=True, **options)
        for use in (True, False)
    )
    assert cached.sequences.tolist() == uncached.sequences.tolist()
    assert_close(cached.logits, uncached.logits, atol=1e-4, rtol=0)


def test_decoding_has_the_distributions_that_are_scored(toy):
    model, processor, _ = toy()
    inputs = processor(CONVERSATIONS, return_tensors="pt")
    options = {"min_new_tokens": 4, "max_new_tokens": 4, "output_logits": True}
    written = model.generate(**inputs, return_dict_in_generate=True, **options)
    scored = model(**inputs, labels=written.sequences[:, 1:])
    assert_close(torch.stack(written.logits, 1), scored.logits, atol=1e-4, rtol=0)


def test_a_word_that_only_copying_can_reach_is_written(toy):
    model, processor, _ = toy()
    [word] = processor.forced(["mechanic"])["concept_input_ids"]
    model.lm_head.register_forward_hook(
        lambda _, __, logits: logits.index_fill(-1, torch.tensor([word]), -torch.inf)
    )
    # Even attention gives the word two of the source's three copyable places.
    for weight in model.copy_attention.query.parameters():
        weight.data.zero_()
    model.copy_attention.gate.bias.data.fill_(3)
    assert write(model, processor, "dog", ["mechanic"] * 2, max_new_tokens=1) == ["mechanic"]
    model.copy_attention.gate.bias.data.fill_(-100)
    assert "mechanic" not in write(model, processor, "dog", ["mechanic"] * 2)[0]


def test_a_tiny_model_learns_the_toy_graphs_transitions(learned, exchanges):
    model, processor = learned
    inputs = processor([message for message, _ in exchanges], return_tensors="pt")
    expected = [["vet"], ["park"], ["grade"], ["mechanic", "truck"]]
    assert model.predict_concepts(**inputs) == expected
    why = model.explain(model.encode(**inputs))
    assert [row["concepts"] for row in why] == expected
    assert why[2]["transitions"] == [{"head": "exam", "tail": "grade"}]
    for edge in (edge for row in why for edge in row["transitions"]):
        assert edge["tail"] in [t.concept for t in processor.graph.next_concepts(edge["head"])]


@pytest.mark.parametrize(
    "options", [{}, {"num_beams": 3}, {"do_sample": True, "top_k": 1}, {"non_autoregressive": True}]
)
def test_every_decoder_writes_the_learned_replies(learned, exchanges, options):
    messages, replies = map(list, zip(*exchanges, strict=True))
    assert write(*learned, messages, **options) == replies


def test_insertion_streams_heeds_lengths_and_refuses_unknown_options(learned, exchanges):
    (model, processor), (message, reply) = learned, exchanges[3]
    inputs = processor(message, return_tensors="pt") | {"non_autoregressive": True}
    streamer = TextIteratorStreamer(processor.tokenizer, timeout=1, skip_special_tokens=True)
    output = model.generate(**inputs, streamer=streamer, return_dict_in_generate=True)
    assert ["".join(streamer).strip()] == processor.decode_replies(output.sequences) == [reply]
    assert model.generate(**inputs, generation_config=GenerationConfig(max_length=5)).size(1) == 5
    with pytest.raises(InputError, match="no use for 'bogus'"):
        model.generate(**inputs, bogus=3)


def test_insertion_warns_of_the_callers_beams_and_not_of_the_checkpoints(toy, recwarn):
    model, processor, _ = toy()
    model.generation_config.num_beams = 16
    inputs = processor("Hello", return_tensors="pt") | {"non_autoregressive": True}
    model.generate(**inputs, max_new_tokens=3)
    assert not [warning for warning in recwarn if "beams" in str(warning.message)]
    with pytest.warns(UserWarning, match="num_beams is ignored"):
        model.generate(**inputs, max_new_tokens=3, num_beams=4)


def test_token_ids_alone_get_advice(learned):
    model, processor = learned
    with pytest.raises(InputError, match=r"pass \*\*processor"):
        model.generate(processor("Hello", return_tensors="pt")["input_ids"])


def test_training_hides_the_edges_that_need_the_reply_itself(toy):
    """Twice "ball" led to "park", so only its stop is left; "exam" led to "grade" three times."""
    model, processor, _ = toy(leave_own_edges_out=True)
    for weight in model.concept_decoder.attention.parameters():
        weight.data.zero_()
    labels = {"labels": torch.tensor([[9, 2]]), "token_concepts": torch.tensor([[-1, -1]])}
    for head, tail, hidden in (("ball", "park", True), ("exam", "grade", False)):
        batch = processor(f"A {head}.", return_tensors="pt") | labels
        batch["concept_labels"] = torch.tensor([processor.graph.numbers([tail])])
        assert (model.train()(**batch).concept_loss == 0) == hidden
        assert model.eval()(**batch).concept_loss > 0


@pytest.mark.parametrize("shuffle", [False, True])
def test_shuffled_concepts_are_learned_in_either_order_and_scored_in_their_own(toy, shuffle):
    model, processor, _ = toy(shuffle_concepts=shuffle)
    batch = processor("A ditch.", return_tensors="pt")
    batch |= {"labels": torch.tensor([[9, 2]]), "token_concepts": torch.tensor([[-1, -1]])}

    def loss(*concepts):
        gold = torch.tensor([[*processor.graph.numbers(concepts), -1]])
        return round(model(**batch, concept_labels=gold).concept_loss.item(), 4)

    own, other = loss("mechanic", "truck"), loss("truck", "mechanic")
    assert own != other
    assert {loss("mechanic", "truck") for _ in range(12)} == {own}
    model.train()
    assert {loss("mechanic", "truck") for _ in range(12)} == ({own, other} if shuffle else {own})


def test_the_callback_refuses_to_keep_the_worst_checkpoint(toy, tmp_path):
    model, _, batch = toy()
    args = Seq2SeqTrainingArguments(
        tmp_path, metric_for_best_model="perplexity", save_strategy="no"
    )
    trainer = Seq2SeqTrainer(model, args, train_dataset=[batch], callbacks=[EctgCallback()])
    with pytest.raises(InputError, match="worst checkpoint"):
        trainer.train()


def test_forced_concepts_replace_the_predicted_ones_in_their_rows_only(learned):
    model, processor = learned
    inputs = processor(["My exam is over."] * 3, return_tensors="pt")
    encoded = model.encode(**inputs, concepts=[["Park", "vet"], None, []])
    sources = [processor.tokenizer.decode(row[row >= 0]) for row in encoded.source_ids]
    assert sources == [f"<s>{s}</s> My exam is over.</s>" for s in (" park vet", " grade", "")]
    by_processor = processor("My exam is over.", concepts=["park", "vet"], return_tensors="pt")
    assert model.encode(**by_processor).source_ids[0].tolist() == encoded.source_ids[0].tolist()
    with pytest.raises(InputError, match=r"'parks' is no concept.*close ones: park"):
        model.generate(**inputs, concepts=["parks"])
    with pytest.raises(InputError, match="no strategies"):
        model.generate(**inputs, strategy="Question")


def test_prediction_stops_at_max_concepts_and_repeats_none(toy):
    model, processor, _ = toy(stop_threshold=1, max_concepts=3)
    inputs = processor(["A dog, a car and an exam.", "An exam.", "Hm."], return_tensors="pt")
    many, one, none = model.predict_concepts(**inputs)
    assert (len(set(many)), one, none) == (3, ["grade"], [])


def test_a_message_without_a_concept_still_gets_a_reply(learned):
    assert all(write(*learned, ["Hm.", "?", "🙂 こんにちは"]))


def test_outside_training_nothing_of_the_reply_reaches_the_generator(learned, toy):
    model, batch = learned[0], toy()[2]
    other = batch | {name: batch[name].roll(1, 0) for name in ("concept_labels", "token_concepts")}
    assert_close(model(**other).logits, model(**batch).logits)
    other["labels"] = batch["labels"].roll(1, 0)
    assert model.generate(**other).tolist() == model.generate(**batch).tolist()


@every_form
def test_a_training_step_reaches_every_weight(toy, form):
    model, _, batch = toy(**form, sampled_softmax=2)
    model.train()(**batch).loss.backward()
    assert [name for name, weight in model.named_parameters() if weight.grad is None] == []


@every_form
def test_a_checkpoint_opens_with_the_auto_classes(toy, form, tmp_path):
    model, processor, batch = toy(**form)
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    reopened = AutoProcessor.from_pretrained(tmp_path)
    assert reopened(CONVERSATIONS) == processor(CONVERSATIONS)
    for auto in (AutoModel, AutoModelForSeq2SeqLM):
        assert_close(auto.from_pretrained(tmp_path)(**batch).loss, model(**batch).loss)


@pytest.mark.parametrize(
    "form",
    [*FORMS.values(), {"use_copy": False, "lora_skipped_layers": 6}],
    ids=[*FORMS, "no layer to adapt"],
)
def test_an_adapter_holds_all_that_lora_learned(toy, form, tmp_path):
    model, processor, batch = toy(**form)
    before, wrapped = model(**batch).loss, add_lora(model, r=2).train()
    optimiser = torch.optim.Adam([w for w in wrapped.parameters() if w.requires_grad], 1e-2)
    for _ in range(3):
        wrapped(**batch).loss.backward()
        optimiser.step()
    after = wrapped.eval()(**batch).loss
    assert after < before
    wrapped.save_pretrained(str(tmp_path))
    processor.save_pretrained(tmp_path)
    assert_close(load_pretrained(tmp_path)[0](**batch).loss, after, atol=1e-4, rtol=0)
    assert load_pretrained(tmp_path, stop_threshold=0.9)[0].config.stop_threshold == 0.9


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_lower_precisions_write_the_same_replies(learned, exchanges, tmp_path, precision):
    for part in learned:
        part.save_pretrained(tmp_path)
    model, processor = load_pretrained(tmp_path, dtype=precision.replace("int8", "float32"))
    pack_for_inference(model, precision == "int8")
    messages, replies = map(list, zip(*exchanges, strict=True))
    assert write(model, processor, messages, num_beams=2) == replies


def test_without_the_graph_the_generator_reads_the_contexts_concepts_as_text(toy):
    model, processor, _ = toy(use_graph=False)
    source = model.encode(**processor("My dogs have a ball.", return_tensors="pt")).source_ids
    assert processor.tokenizer.decode(source[0]) == "<s> dog ball</s> My dogs have a ball.</s>"
    assert not hasattr(model, "concept_decoder")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"use_copy": False, "use_graph": False}, "nothing is left"),
        ({"max_concepts": 0}, "max_concepts must be at least 1"),
        ({"concept_heads": 7}, "must divide"),
        ({"decoder_layers": 0}, "decoder_layers must be at least 1"),
        ({"decoder_layers": 3}, "has only 2"),
        ({"flow": 3}, "no setting 'flow'"),
    ],
)
def test_impossible_settings_are_refused(toy, settings, cause):
    with pytest.raises(InputError, match=cause):
        toy(**settings)


@pytest.mark.parametrize("changed", ["bart", "bert"])
def test_an_adapter_names_the_backbone_that_was_trained_since(toy, backbones, tmp_path, changed):
    copies = {kind: shutil.copytree(folder, tmp_path / kind) for kind, folder in backbones.items()}
    processor = toy()[1]
    processor.utterance_backbone = str(copies["bert"])
    small = {"concept_ffn_dim": 8, "flow_size": 8, "insertion_embedding_size": 8}
    model = EctgForConditionalGeneration.from_backbone(copies["bart"], processor, **small)
    add_lora(model, r=2).save_pretrained(str(tmp_path / "adapter"))
    EctgForConditionalGeneration.from_pretrained(tmp_path / "adapter", use_copy=False)
    file = copies[changed] / "model.safetensors"
    save_file({name: weight + 1e-4 for name, weight in load_file(file).items()}, file)
    with pytest.raises(InputError, match=f"other weights than {copies[changed]} has now"):
        EctgForConditionalGeneration.from_pretrained(tmp_path / "adapter")


@pytest.mark.parametrize("kept", [[0], [0, 5], [0, 2, 5], [0, 1, 2, 3, 4, 5]], ids=str)
def test_a_shallower_decoder_keeps_evenly_spaced_layers_of_barts(toy, backbones, tmp_path, kept):
    _, processor, _ = toy(use_graph=False)
    bart = BartModel(BartConfig.from_pretrained(backbones["bart"], decoder_layers=6))
    bart.save_pretrained(tmp_path / "bart")
    model = EctgForConditionalGeneration.from_backbone(
        tmp_path / "bart", processor, decoder_layers=len(kept)
    )
    add_lora(model, r=2).save_pretrained(str(tmp_path / "adapter"))
    processor.save_pretrained(tmp_path / "adapter")
    layers = load_pretrained(tmp_path / "adapter")[0].decoder.layers
    for layer, number in zip(layers, kept, strict=True):
        assert_close(layer.state_dict(), bart.decoder.layers[number].state_dict())


def test_the_default_sizes_are_the_papers():
    config = EctgConfig()
    assert (config.concept_size, config.flow_size, config.max_concepts) == (128, 768, 5)
