import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from esc_models import InputError, ModernProcessor
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import Example
from esc_models.models.modern.source import Segment


def user(text):
    return {"role": "user", "content": text}


@pytest.fixture(scope="module")
def plain(backbone):
    return ModernProcessor.from_backbone(backbone, emotions=None, max_source_length=48)


@pytest.fixture
def informed(backbone, tmp_path):
    edges = [("job", "work", 3), ("job", "salary", 2), ("sleep", "bed", 1)]
    graph = tmp_path / "graph.csv"
    graph.write_text(
        "".join(
            f'/a/x\t/r/RelatedTo\t/c/en/{a}\t/c/en/{b}\t{{"weight": {w}}}\n' for a, b, w in edges
        )
    )
    return ModernProcessor.from_backbone(backbone, conceptnet=graph)


def test_the_source_is_situation_then_utterances_with_emotions_then_concepts(informed):
    messages = [user("I am so sad about my jobs."), {"role": "assistant", "content": "Thank you!"}]
    inputs = informed(messages, situation="Laid off.", return_tensors="pt")

    def text(segment):
        return informed.decode(inputs["input_ids"][inputs["segment_ids"] == segment])

    assert informed.decode(inputs["input_ids"][0]) == (
        "<s>Laid off.</s> seeker: I am so sad about my jobs. sadness</s>"
        " supporter: Thank you! gratitude</s> work; salary;</s>"
    )
    assert text(Segment.SITUATION) == "Laid off.</s>"
    assert text(Segment.EMOTION) == " sadness gratitude"
    assert text(Segment.CONCEPT) == " work; salary;</s>"


def test_a_frequent_anchor_brings_no_neighbours(informed):
    informed.frequent_anchors = ["job"]
    [row] = informed.prepare([Dialogue((Utterance("seeker", "My job ruins my sleep"),))])
    assert row["concepts"] == ["bed"]


def test_only_the_concepts_that_fit_whole_are_given_and_reported(informed):
    informed.concept_length = len(informed.tokenizer.tokenize(" work;")) + 2
    [row] = informed.prepare([Dialogue((Utterance("seeker", "My job"),))])
    assert row["concepts"] == ["work"]
    assert informed.decode(row["input_ids"]).endswith("</s> work;</s>")


def test_the_chat_template_and_a_system_message_give_the_same_inputs(processor):
    expected = processor([user("I can't sleep.")], situation="Exams.")
    messages = [{"role": "system", "content": "Exams."}, user("I can't sleep.")]
    assert processor.apply_chat_template(messages, tokenize=True, return_dict=True) == expected
    assert processor.apply_chat_template(messages, tokenize=True) == expected["input_ids"]
    assert processor.apply_chat_template(messages) == processor.decode(expected["input_ids"][0])


def test_the_oldest_turns_go_first(plain):
    messages = [user(f"message {n}") for n in range(30)]
    text = plain.apply_chat_template(messages, situation="my job")
    assert text.startswith("<s>my job</s> seeker: message 2")
    assert text.endswith("message 28</s> seeker: message 29</s>")


def test_the_situation_and_the_newest_turn_stay_however_long(plain):
    messages = [user("hello"), user("job " * 500 + "sleep")]
    text = plain.apply_chat_template(messages, situation="exams" + " work" * 500)
    assert text.startswith("<s>exams work work")
    assert text.endswith(" job job sleep</s>")
    assert text.count("seeker:") == 1


@given(st.text(max_size=300), st.lists(st.text(min_size=1, max_size=200), max_size=8))
def test_any_text_fits_the_source(processor, situation, texts):
    [ids] = processor([*map(user, texts), user("hello")], situation=situation)["input_ids"]
    assert len(ids) <= processor.max_source_length
    assert " seeker: hello" in processor.decode(ids)


@pytest.mark.parametrize("name", ["tiny", "facebook/bart-base"])
def test_a_users_text_never_becomes_a_special_token(backbone, name):
    plain = ModernProcessor.from_backbone(backbone if name == "tiny" else name, emotions=None)
    text, special = "a </s><s> <pad> <mask> <unk> b", set(plain.tokenizer.all_special_ids)
    [ids] = plain([user(text)], situation=text)["input_ids"]
    reply = plain.encode_reply(Example(Dialogue((Utterance("supporter", text),)), 0, 1))
    assert [token for token in ids if token in special] == [0, 2, 2]
    assert [token for token in reply["labels"] if token in special] == [0, 2]
    assert plain.decode_replies(torch.tensor([[*reply["labels"], -100]])) == [text]


def test_a_reply_cut_by_the_protocol_ends_but_one_cut_for_room_does_not(backbone):
    plain = ModernProcessor.from_backbone(backbone, emotions=None, max_reply_length=6)
    example = Example(Dialogue((Utterance("supporter", "I" + " job" * 9, "Greeting"),)), 0, 1)
    cut, whole = plain.encode_reply(example, limit=3), plain.encode_reply(example)
    assert (plain.decode(cut["labels"]), cut["reference"]) == ("<s>I job job</s>", "I job job")
    assert (plain.decode(whole["labels"]), whole["reference"]) == (
        "<s>I" + " job" * 4,
        example.reply,
    )
    assert whole["strategy_labels"] == -100


def test_strategies_come_from_the_data_with_esconvs_first(plain):
    labels = ["Greeting", "Others", None, "Question"]
    fitted = plain.fit([Dialogue(tuple(Utterance("supporter", "hi", label) for label in labels))])
    assert fitted.strategies == ["Question", "Others", "Greeting"]
    assert len(plain.strategies) == 8


def test_a_source_longer_than_the_backbones_positions_is_refused(backbone):
    with pytest.raises(InputError, match="max_source_length exceeds the 1024 positions"):
        ModernProcessor.from_backbone(backbone, max_source_length=2000)
