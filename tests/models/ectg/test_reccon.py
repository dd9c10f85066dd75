import json

import pytest

from esc_models.core.errors import InputError
from esc_models.data.corpora.sample import EMPATHETIC_SAMPLE, SAMPLE_CAUSES
from esc_models.models.ectg.causes.reccon import CauseCase, open_reccon, read_reccon

EVIDENCE, SPANS = "expanded emotion cause evidence", "expanded emotion cause span"
CASES = [
    CauseCase("Hi .", "happiness", (), "Great , a party !"),
    CauseCase("I got the job .", "happiness", ("Hi .",), "Great , a party !", ((2, 13),)),
    CauseCase("Great , a party !", "happiness", ("Hi .", "I got the job ."), "", ((8, 15),)),
]


def corpus(changes=(), opening="Hi ."):
    last = {"utterance": "Great , a party !", "emotion": "happy"}
    last |= {EVIDENCE: [2, "b", 3], SPANS: ["got the job", "b", "a party"], **dict(changes)}
    return json.dumps({"one": [[{"utterance": opening}, {"utterance": "I got the job ."}, last]]})


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "causes.json").write_text(text, "utf-8")
        return open_reccon(tmp_path / "causes.json")

    return read


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(corpus(), id="official"),
        pytest.param("\ufeff" + corpus(), id="BOM"),
        pytest.param(corpus().replace("expanded", " Expanded"), id="keys retyped"),
        pytest.param(corpus({EVIDENCE: ["2", "B ", 3.0]}), id="evidence retyped"),
        pytest.param(corpus({"emotion": "Happines"}), id="emotion misspelt"),
        pytest.param(corpus().replace("the job", "the  job"), id="surplus spaces"),
    ],
)
def test_an_emotion_is_asked_of_each_utterance_up_to_its_own(read, text):
    assert read(text) == {"train": CASES}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (corpus({EVIDENCE: [2, "b", 4]}), "'one', turn 3: the evidence 4 is no turn"),
        (corpus({EVIDENCE: [True, "b", 3]}), "turn 3: the evidence True is no turn"),
        (corpus({EVIDENCE: [1, "b", 3]}), "turn 3: the span 'got the job' is not in turn 1"),
        (corpus({EVIDENCE: [2]}), "turn 3: 1 turns of evidence, but 3 spans"),
        (corpus().replace(EVIDENCE, "evidence"), "turn 3: expected the lists"),
        (corpus().replace("expanded ", ""), f"no turn has an '{EVIDENCE}'"),
        (corpus(opening=None), "turn 1, utterance: expected text"),
        (f"{corpus()[:-1]}, {corpus()[1:]}", "the key 'one' stands twice"),
        (corpus()[:-9], "malformed or cut off"),
        ('{"one": "Hi"}', "'one': expected RECCON's form"),
        ("{}", "no dialogues"),
    ],
)
def test_a_file_that_cannot_be_read_says_where_and_why(read, text, cause):
    with pytest.raises(InputError, match=rf"causes\.json.*{cause}"):
        read(text)


def test_a_dialogue_of_the_test_split_is_not_learned(tmp_path):
    (tmp_path / "a_train.json").write_text(corpus())
    (tmp_path / "b_train.json").write_text(corpus(opening="Hello ."))
    (tmp_path / "test.json").write_text(corpus())
    cases = read_reccon(tmp_path)
    assert cases["test"] == CASES
    assert [case.text for case in cases["train"] if not case.context] == ["Hello ."]


def test_a_file_without_a_split_is_read_alone_and_reported_among_others(tmp_path, caplog):
    with pytest.raises(InputError, match=r"no \.json file in this folder"):
        read_reccon(tmp_path)
    (tmp_path / "mine.json").write_text(corpus())
    assert read_reccon(tmp_path) == {"train": CASES}
    (tmp_path / "valid.json").write_text(corpus())
    assert read_reccon(tmp_path) == {"validation": CASES}
    assert caplog.messages == [f"{tmp_path}: left aside, as they name no split: mine.json"]


def test_the_sample_is_opened_by_its_name():
    assert open_reccon(EMPATHETIC_SAMPLE) == read_reccon(SAMPLE_CAUSES)


def test_the_real_corpus_has_its_known_counts(corpora):
    splits = read_reccon(corpora / "reccon")
    counts = {s: (len(cases), sum(bool(c.spans) for c in cases)) for s, cases in splits.items()}
    assert counts == {"train": (27_303, 6_937), "validation": (1_166, 328), "test": (7_097, 1_767)}
    emotions = {case.emotion for cases in splits.values() for case in cases}
    assert emotions == {"anger", "disgust", "fear", "happiness", "sadness", "surprise"}
