"""The turn-causal form's source, and the packing of its examples."""

from itertools import groupby, pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models import ModernProcessor
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import cut_examples

WINDOW = 72

utterances = st.builds(
    Utterance,
    st.sampled_from(["seeker", "supporter"]),
    st.integers(1, 120).map(lambda words: "I" + " job" * words),
)


@pytest.fixture(scope="module")
def processor(backbone):
    return ModernProcessor.from_backbone(
        backbone, emotions=None, turn_causal=True, show_strategies=True, max_source_length=WINDOW
    )


def blocks_of(processor, row):
    tokens = zip(row["block_ids"], row["input_ids"], strict=True)
    return [
        processor.tokenizer.decode([token for _, token in block])
        for _, block in groupby(tokens, key=lambda pair: pair[0])
    ]


def test_a_block_is_a_supporter_turn_and_the_seeker_turn_after_it(processor):
    dialogue = Dialogue(
        (
            Utterance("seeker", "Hi", emotion="joy"),
            Utterance("supporter", "Why?", "Question"),
            Utterance("supporter", "Oh."),
            Utterance("seeker", "No."),
        ),
        "Work",
    )
    assert blocks_of(processor, processor.encode(dialogue, [4])[0]) == [
        "<s>Work</s>",
        " 1 seeker: Hi joy</s>",
        " 2 supporter: Why? (Question)</s> supporter: Oh.</s> seeker: No.</s>",
    ]


def test_a_full_window_restarts_with_the_situation_and_a_quarter_of_overlap(processor):
    pair = (Utterance("supporter", "I"), Utterance("seeker", "I"))
    rows = processor.encode(Dialogue(pair * 9, "job"), range(2, 19, 2))
    situation, exchange = (rows[0]["block_ids"].count(block) for block in (0, 1))
    fitting, overlap = ((WINDOW - situation) // share // exchange for share in (1, 4))
    assert 1 <= overlap < fitting < 9
    numbers = [[int(b.split()[0]) for b in blocks_of(processor, row)[1:]] for row in rows]
    assert numbers[fitting - 1] == list(range(1, fitting + 1))
    assert numbers[fitting] == list(range(fitting + 1 - overlap, fitting + 2))
    assert {blocks_of(processor, row)[0] for row in rows} == {"<s>job</s>"}


@given(st.lists(utterances, min_size=1, max_size=14), st.integers(0, 99))
def test_training_and_chat_see_the_same_window_and_it_fits(processor, said, situation):
    dialogue = Dialogue(tuple(said), "job " * situation)
    stops = range(len(said) + 1)
    for stop, row in zip(stops, processor.encode(dialogue, stops), strict=True):
        so_far = Dialogue(dialogue.utterances[:stop], dialogue.situation)
        assert row == processor.encode(so_far, [stop])[0]
        assert len(row["input_ids"]) <= WINDOW
        assert all(later - earlier in (0, 1) for earlier, later in pairwise(row["block_ids"]))


@given(st.lists(utterances, max_size=14), st.sampled_from(["merged", "turns"]))
def test_unpacking_gives_back_every_example(processor, said, protocol):
    dialogue = Dialogue((*said, Utterance("supporter", "Bye")), "job")
    examples = [
        processor.encode(dialogue, [example.start])[0] | processor.encode_reply(example)
        for example in cut_examples(dialogue, protocol)
    ]
    unpacked = [
        (
            [t for t, b in zip(row["input_ids"], row["block_ids"], strict=True) if b <= block],
            [t for t, r in zip(row["labels"], row["reply_ids"], strict=True) if r == number],
        )
        for row in processor.pack(examples * 2)
        for number, block in enumerate(row["reply_blocks"])
    ]
    assert unpacked == [(example["input_ids"], example["labels"]) for example in examples * 2]


@given(st.lists(st.tuples(st.booleans(), st.integers(0, 90)), min_size=1, max_size=12))
def test_the_messages_reported_as_kept_are_those_that_the_source_spells_whole(processor, shapes):
    dialogue = Dialogue(
        tuple(
            Utterance("seeker" if seeker else "supporter", f"<{n}{' job' * words} {n}>")
            for n, (seeker, words) in enumerate(shapes)
        )
    )
    stops = range(len(shapes) + 1)
    texts = [processor.tokenizer.decode(r["input_ids"]) for r in processor.encode(dialogue, stops)]
    whole = [sum(f": {u.text}" in text for u in dialogue.utterances) for text in texts]
    assert processor.kept_messages(dialogue, stops) == whole
