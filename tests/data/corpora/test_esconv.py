import pytest

from esc_models.core.errors import InputError
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.formats.layout import Layout
from esc_models.data.formats.turns import RecordReader

FORMS = {
    "hub": [
        {"speaker": "usr", "text": "My cat is ill."},
        {"speaker": "sys", "text": "Since when?", "strategy": "Question"},
    ],
    "authors": [
        {"speaker": "seeker", "content": "My cat\nis ill.\n", "annotation": {"feedback": "4"}},
        {"speaker": "supporter", "content": "Since when?", "annotation": {"strategy": "Question"}},
    ],
    "older": [
        {"speaker": "speaker", "content": "My cat is ill.", "annotation": None},
        {"speaker": "listener", "content": "Since when?", "annotation": {"strategy": "Questions"}},
    ],
    "multiesc": [
        {"speaker": "usr", "text": "My cat is ill.", "vad": [0.1, 0.2, 0.3], "feedback": None},
        {"speaker": "sys", "text": "Since when?", "strategy": "Question", "all_strategy": ["x"]},
    ],
    "labelled seeker": [
        {"speaker": "usr", "text": "My cat is ill.", "strategy": "Others"},
        {"speaker": "sys", "text": "Since when?", "strategy": "Question"},
    ],
}


def parse_record(record, place):
    return RecordReader(Layout()).read(record, place)[1]


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_dialogue(form):
    assert parse_record({"situation": "A sick pet.\n", "dialog": FORMS[form]}, "here") == Dialogue(
        (Utterance("seeker", "My cat is ill."), Utterance("supporter", "Since when?", "Question")),
        "A sick pet.",
    )


def test_situation_and_strategy_are_optional():
    dialogue = parse_record({"dialog": [{"speaker": "sys", "text": "Hello."}]}, "here")
    assert dialogue == Dialogue((Utterance("supporter", "Hello."),))


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ({"speaker": "vet", "text": "Hi"}, "unknown role 'vet'"),
        ({"speaker": "usr"}, 'no "text" or "content"'),
        ({"speaker": "usr", "text": 3}, "expected text, found 3"),
        ({"speaker": "sys", "text": "Hi", "annotation": "Question"}, '"annotation" must be'),
        ("Hi", "expected an object"),
    ],
)
def test_a_bad_message_is_told_by_its_number(entry, message):
    with pytest.raises(InputError, match=f"^here, message 3: {message}"):
        parse_record({"dialog": [*FORMS["hub"], entry]}, "here")


def test_dialog_must_be_a_list():
    with pytest.raises(InputError, match=r'^here: "dialog" must be a list'):
        parse_record({"dialog": "Hi"}, "here")
