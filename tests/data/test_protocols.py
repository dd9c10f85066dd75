import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models.core.errors import InputError
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import cut_examples

DIALOGUE = Dialogue(
    (
        Utterance("supporter", "Hi.", "Others"),
        Utterance("seeker", "I failed."),
        Utterance("seeker", "Again."),
        Utterance("supporter", "Oh."),
        Utterance("supporter", "At what?", "Question"),
        Utterance("supporter", "I did too.", "Self-disclosure"),
        Utterance("seeker", "Driving."),
    ),
    id="d",
)
OPENING = ("d:0", "Hi.", "Others")
MERGED = ("d:3", "Oh. At what? I did too.", "Question")
APART = [
    ("d:3", "Oh.", None),
    ("d:4", "At what?", "Question"),
    ("d:5", "I did too.", "Self-disclosure"),
]


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("merged", [OPENING, MERGED]),
        ("turns", [OPENING, *APART]),
        ("authors", APART),
        ("paper", [MERGED]),
    ],
)
def test_each_protocol_cuts_its_own_targets(protocol, expected):
    assert [(e.id, e.reply, e.strategy) for e in cut_examples(DIALOGUE, protocol)] == expected


def test_context_ends_where_the_reply_starts():
    contexts = [[u.text for u in e.context] for e in cut_examples(DIALOGUE, "merged")]
    assert contexts == [[], ["Hi.", "I failed.", "Again."]]


@given(st.lists(st.sampled_from(["seeker", "supporter"])))
def test_replies_hold_each_supporter_utterance_once_and_merged_ones_follow_a_seeker(speakers):
    dialogue = Dialogue(tuple(Utterance(speaker, str(n)) for n, speaker in enumerate(speakers)))
    said = [str(n) for n, speaker in enumerate(speakers) if speaker == "supporter"]
    merged = cut_examples(dialogue, "merged")
    assert [example.reply for example in cut_examples(dialogue, "turns")] == said
    assert [word for example in merged for word in example.reply.split()] == said
    assert all(example.context[-1].speaker == "seeker" for example in merged if example.context)


def test_unknown_protocol_is_told_with_the_known_ones():
    with pytest.raises(
        InputError, match="protocol 'all'; use one of merged, turns, authors, paper"
    ):
        cut_examples(DIALOGUE, "all")


@pytest.mark.parametrize(
    ("protocol", "expected"),
    [
        ("merged", {"train": 10_679, "validation": 2_257, "test": 2_389}),
        ("turns", {"train": 12_759, "validation": 2_722, "test": 2_895}),
        # 683 fewer, which is how many dialogues the supporter opens.
        ("authors", {"train": 12_271, "validation": 2_621, "test": 2_801}),
        ("paper", {"validation": 2_087, "test": 2_216}),
    ],
)
def test_esconv_has_the_known_number_of_examples(real_corpus, protocol, expected):
    corpus = real_corpus("esconv", protocol)
    assert {
        split: len({e.id for dialogue in dialogues for e in cut_examples(dialogue, protocol)})
        for split, dialogues in corpus.items()
    } == expected
