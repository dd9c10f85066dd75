import random
from pathlib import Path

import pytest
from transformers import AutoTokenizer

from esc_models.data.protocols import PAPER_REFERENCE_TOKENS, cut_examples
from esc_models.evaluation.comparison.alignment import align_systems, pair_rows
from esc_models.evaluation.comparison.comparing import compare_systems
from esc_models.evaluation.results.signature import parse_signature, signature
from esc_models.evaluation.results.systems import Run, System, read_systems

LONG = "It can take a long while before a loss like that one stops hurting every single day, " * 2


def rows(*references):
    return [{"prediction": "oh", "reference": reference} for reference in references]


def ours(rows, protocol="merged"):
    line = signature([row["reference"] for row in rows], protocol=protocol, split="test")
    return System("ours", [Run(Path(), rows, parse_signature(line, "here"))])


def examples_of(corpus, protocol, cut=str):
    return [
        {"id": example.id, "prediction": "oh", "reference": cut(example.reply)}
        for dialogue in corpus["test"]
        for example in cut_examples(dialogue, protocol)
    ]


def test_case_spacing_contractions_and_cuts_do_not_hide_an_example():
    examples = rows("I won't.", "Hi!", LONG + "and more.", "Hi!", "Unfortunatly so.", "Bye.")
    theirs = rows("i will not .", "hi !", LONG.lower(), "hi !", "unfortun__unk__ so.")
    assert pair_rows(examples, theirs) == {0: 0, 1: 1, 2: 2, 3: 3, 4: 4}


def test_a_neighbour_with_another_reference_is_no_pair():
    theirs = rows("how are you", "the rent is due", "goodbye now")
    assert pair_rows(rows("How are you?", "Sorry.", "Goodbye now."), theirs) == {0: 0, 2: 2}


def test_equal_references_are_told_apart_by_their_ids():
    examples = [row | {"id": str(n)} for n, row in enumerate(rows("Hi!", "Hi!", "Hi!"))]
    theirs = [row | {"reference": "hi !"} for row in reversed(examples)]
    assert pair_rows(examples, theirs) == {0: 2, 1: 1, 2: 0}


@pytest.mark.parametrize("seed", range(20))
def test_shuffled_dialogues_with_a_common_greeting_pair_rightly_or_not_at_all(seed):
    chance = random.Random(seed)
    dialogues = [
        [
            {"truth": (n, turn), "reference": "Hello." if turn == 1 else chance.randbytes(9).hex()}
            for turn in range(4)
        ]
        for n in range(12)
    ]
    examples = [row for dialogue in dialogues for row in dialogue]
    theirs = [row for dialogue in chance.sample(dialogues, 10) for row in dialogue]
    pairs = pair_rows(examples, theirs)
    assert len(pairs) == 40
    assert all(examples[n]["truth"] == theirs[m]["truth"] for n, m in pairs.items())


@pytest.mark.parametrize(
    ("file", "protocol", "replies", "expected"),
    [
        ("esconv-multiesc", "paper", 2_216, [9.17, 3.04, 20.93, 28.83]),
        ("esconv-multiesc-muffin", "paper", 2_216, None),
        ("esconv-kemi", "authors", 2_801, None),
        ("esconv-blenderbot-joint", "authors", 2_801, None),
        ("kemp", "merged", 5_255, None),
        ("mime", "merged", 5_255, None),
    ],
)
def test_every_reply_of_a_published_system_is_tested(
    corpora, real_corpus, file, protocol, replies, expected
):
    tokenizer = AutoTokenizer.from_pretrained(
        Path(__file__).parents[3] / "model_cards/modern-esconv"
    )

    def cut(reply):
        ids = tokenizer.encode(reply, add_special_tokens=False)
        return tokenizer.decode(ids[:PAPER_REFERENCE_TOKENS]) if protocol == "paper" else reply

    corpus = "esconv" if file.startswith("esconv") else "empathetic_dialogues/test.csv"
    own = ours(examples_of(real_corpus(corpus, protocol), protocol, cut), protocol)
    [theirs] = read_systems([str(corpora / "peer_outputs" / f"{file}.jsonl")])
    metrics = ["bleu2", "bleu4", "rouge_l", "cider"] if expected else ["rouge_l"]
    entry = compare_systems([own, theirs], metrics, resamples=9, seed=0).systems[1]
    assert entry.examples == replies
    assert all(cell.p_value for cell in entry.scores.values())
    if expected:
        assert [entry.scores[key].value for key in metrics] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("file", ["esconv-multiesc", "esconv-kemi"])
def test_replies_under_another_protocol_are_left_alone(corpora, real_corpus, file):
    own = ours(examples_of(real_corpus("esconv/test.txt"), "merged"))
    systems = [own, *read_systems([str(corpora / "peer_outputs" / f"{file}.jsonl")])]
    aligned, notes = align_systems(systems)
    assert [system.runs for system in aligned] == [system.runs for system in systems]
    assert not notes
