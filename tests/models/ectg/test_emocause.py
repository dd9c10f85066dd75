import json

import pytest

from esc_models.core.errors import InputError
from esc_models.models.ectg.causes.emocause import CauseWords, read_emocause

SITUATION = {
    "original_situation": "My dog  didn't eat.",
    "tokenized_situation": ["My", "dog", " ", "did", "n't", "eat", "."],
    "emotion": "__anxious__",
    "annotation": [["eat", 5], ["dog", 1]],
}


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "test.json").write_text(text, "utf-8")
        return read_emocause(tmp_path / "test.json")

    return read


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(json.dumps([SITUATION]), id="official"),
        pytest.param("\ufeff" + json.dumps(SITUATION) + "\n\n", id="JSON Lines with a BOM"),
        pytest.param(json.dumps([SITUATION]).replace('"dog"', '" dog "'), id="padded token"),
    ],
)
def test_words_are_offsets_into_the_text_and_causes_their_indices(read, text):
    words = (0, 2), (3, 6), (6, 7), (8, 11), (11, 14), (15, 18), (18, 19)
    assert read(text) == [CauseWords("My dog  didn't eat.", "anxious", words, (1, 5))]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"original_situation": "My cat ate."}, "token 1 is 'dog', but the situation goes on"),
        ({"tokenized_situation": ["My", "eat"]}, "token 1 is 'eat', but the situation goes on"),
        ({"annotation": [["dog", 2]]}, "is not a token and its index from 0"),
        ({"annotation": [[".", -1]]}, "is not a token and its index from 0"),
        ({"annotation": "dog"}, '"annotation": expected a list'),
        ({"emotion": None}, '"emotion": expected text'),
    ],
)
def test_a_situation_that_contradicts_itself_is_named(read, changes, cause):
    with pytest.raises(InputError, match=rf"test\.json, line 1, item 2.*{cause}"):
        read(json.dumps([SITUATION, SITUATION | changes]))


@pytest.mark.parametrize(
    ("text", "cause"), [("[]", "no situations"), ('[{"text": "Hi"}]', 'no "original_situation"')]
)
def test_another_kind_of_file_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize(("name", "count"), [("valid.json", 3_775), ("test.json", 838)])
def test_the_real_corpus_has_its_known_counts(corpora, name, count):
    situations = read_emocause(corpora / "emocause" / name)
    assert len(situations) == count
    assert len({situation.emotion for situation in situations}) == 32
    assert all(situation.causes for situation in situations)
