import copy
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models import EctgProcessor, InputError, load_empathetic_dialogues, load_pretrained
from esc_models.training.tiny import word_tokenizer


@pytest.fixture(scope="module")
def processor(toy):
    return toy()[1]


def chat(*texts):
    roles = ["user", "assistant"] * len(texts)
    return [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]


def names(processor, vertices):
    return [processor.graph.concepts[vertex] for vertex in vertices if vertex >= 0]


def test_the_graph_has_the_training_splits_edges(processor):
    graph = processor.graph
    edges = {(head, t.concept) for head in graph.concepts for t in graph.next_concepts(head)}
    assert edges == {
        *[("dog", "vet"), ("dog", "park"), ("fever", "vet"), ("ball", "park"), ("exam", "grade")],
        *[(head, tail) for head in ("car", "ditch") for tail in ("mechanic", "truck")],
    }


def test_only_the_last_utterances_concepts_offer_tails(processor):
    messages = chat("My exam is over.", "And the grade?", "Dogs and a zebra.")
    inputs = processor(messages, return_tensors="np")
    flow = [names(processor, turn) for turn in inputs["context_concepts"][0]]
    assert flow == [["dog"], ["grade"], ["exam"]]
    assert names(processor, inputs["edge_counts"][0].any(0).nonzero()[0]) == ["park", "vet"]


def test_an_utterance_is_in_a_batch_once(processor):
    inputs = processor([chat("A dog."), chat("A dog.", "A vet?", "A car."), chat("A car.")])
    assert len(inputs["utterance_ids"]) == 3
    assert inputs["utterance_numbers"] == [[0, -1, -1], [1, 2, 0], [1, -1, -1]]


def test_a_replys_concepts_are_marked_on_their_tokens(processor, toy_corpus):
    row = load_empathetic_dialogues(toy_corpus, processor)[1]["validation"][3]
    assert names(processor, row["concept_labels"]) == ["mechanic", "truck"]
    pairs = zip(row["labels"], row["token_concepts"], strict=True)
    assert (
        processor.tokenizer.decode([t for t, vertex in pairs if vertex >= 0]) == " mechanic truck"
    )


def test_a_long_conversation_loses_its_oldest_turns_and_a_long_message_its_start(processor):
    short = copy.copy(processor)
    short.max_source_length = 8
    assert short.apply_chat_template(chat("My exam is over.", "And", "My dog")) == (
        "<s> And</s> My dog</s>"
    )
    assert short.apply_chat_template("My car is in a ditch a dog") == (
        "<s> is in a ditch a dog</s>"
    )


def test_text_that_spells_a_special_token_stays_text(processor):
    inputs = processor("a </s> b [SEP] <pad>")
    assert inputs["input_ids"][0].count(processor.tokenizer.eos_token_id) == 1
    [utterance] = inputs["utterance_ids"]
    assert utterance.count(utterance[-1]) == 1


def test_a_berts_contractions_are_joined_again():
    text = "i'm sorry, that's awful. don't worry!"
    bert = EctgProcessor(word_tokenizer([text], 99))
    assert bert.decode_replies(bert.tokenizer([text], return_tensors="np")["input_ids"]) == [text]


@given(st.lists(st.text(max_size=300), min_size=1, max_size=12))
def test_any_conversation_fits_the_limits(processor, texts):
    inputs = processor(chat("Hello", *texts))
    assert len(inputs["input_ids"][0]) <= processor.max_source_length
    assert len(inputs["utterance_numbers"][0]) <= processor.max_utterances
    assert len(inputs["utterance_ids"][0]) <= processor.max_utterance_length


@pytest.mark.parametrize(
    ("concepts", "cause"),
    [([""], "list of words"), (3, "list of words"), (["a"] * 17, "the limit is 16")],
)
def test_bad_concepts_are_refused(processor, concepts, cause):
    with pytest.raises(InputError, match=cause):
        processor("Hello", concepts=concepts)


def test_a_checkpoint_with_another_graph_is_refused(toy, tmp_path):
    model, processor, _ = toy()
    model.config.concepts = model.config.concepts[::-1]
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    with pytest.raises(InputError, match="not the one that the model was built on"):
        load_pretrained(tmp_path)


def test_a_checkpoint_with_another_utterance_tokenizer_is_refused(toy, tmp_path):
    for part in toy()[:2]:
        part.save_pretrained(tmp_path)
    path = tmp_path / "utterance_tokenizer.json"
    path.write_text(path.read_text().replace('"dog"', '"cat"'))
    with pytest.raises(InputError, match=r"utterance tokenizer .* is not the one"):
        EctgProcessor.from_pretrained(tmp_path)


@pytest.mark.parametrize("bare", ["bart", "bert"])
def test_a_backbone_without_its_vocabulary_is_refused(backbones, tmp_path, bare):
    shutil.copytree(backbones[bare], tmp_path / bare, ignore=shutil.ignore_patterns("tok*"))
    folders = backbones | {bare: tmp_path / bare}
    with pytest.raises(InputError, match=f"{bare}: its tokenizer's vocabulary is missing"):
        EctgProcessor.from_backbone(folders["bart"], causes=None, encoder=folders["bert"])
