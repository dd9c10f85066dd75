import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models.core.errors import InputError
from esc_models.data.dialogue import check_length, parse_speaker, parse_text


@pytest.mark.parametrize(
    ("seeker", "supporter"),
    [("seeker", "supporter"), ("usr", "sys"), ("speaker", "listener"), (" User", "ASSISTANT ")],
)
def test_every_corpus_names_the_same_two_roles(seeker, supporter):
    assert parse_speaker(seeker, "here") == "seeker"
    assert parse_speaker(supporter, "here") == "supporter"


@pytest.mark.parametrize("role", ["doctor", None, ["user"]])
def test_unknown_role_is_told_with_the_known_ones(role):
    with pytest.raises(InputError, match=r"^here: unknown role .*use one of seeker, user"):
        parse_speaker(role, "here")


@pytest.mark.parametrize(
    ("typed", "plain"),
    [
        (" two\r\n lines\xa0here\n", "two lines here"),
        ("\x1b[1;32mgreen\x1b[0m.\x00", "green."),
        ("cafe\u0301", "caf\xe9"),
        ("half \ud83d", "half ?"),
        ("👩\u200d🔬 86 ℃ <s> 你好", "👩\u200d🔬 86 ℃ <s> 你好"),
    ],
)
def test_text_becomes_one_plain_line(typed, plain):
    assert parse_text(typed, "here") == plain


@given(st.text(st.characters() | st.sampled_from("\x1b[0m \n\u0301\ud83d")))
def test_cleaning_text_twice_changes_nothing_more(text):
    once = parse_text(text, "here")
    assert parse_text(once, "here") == once


def test_a_number_is_not_text():
    with pytest.raises(InputError, match=r"^here: expected text, found 7$"):
        parse_text(7, "here")


def test_limits_are_inclusive():
    assert len(parse_text("a" * 100_000, "here")) == 100_000
    check_length(10_000, "here")
    with pytest.raises(InputError, match="100,001 characters; the limit is 100,000"):
        parse_text("a" * 100_001, "here")
    with pytest.raises(InputError, match="10,001 messages; the limit is 10,000"):
        check_length(10_001, "here")
