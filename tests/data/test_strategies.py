import pytest

from esc_models.core.errors import InputError
from esc_models.data.strategies import STRATEGIES, find_strategy, parse_strategy


@pytest.mark.parametrize(
    ("label", "strategy"),
    [
        ("Questions", "Question"),
        ("Other", "Others"),
        (" reflection  of Feelings\n", "Reflection of feelings"),
        ("SELF_DISCLOSURE", "Self-disclosure"),
        ("Affirmation & Reassurance", "Affirmation and Reassurance"),
        (" Direct Guidance ", "Direct Guidance"),
        ("Providing Suggestions or Information", "Providing Suggestions or Information"),
        ("提问", "提问"),
        (" ", None),
        (None, None),
    ],
)
def test_spellings_of_the_eight_are_unified_and_other_labels_kept(label, strategy):
    assert parse_strategy(label, "here") == strategy


def test_the_eight_stay_distinct_in_capitals():
    assert tuple(parse_strategy(name.upper(), "here") for name in STRATEGIES) == STRATEGIES
    assert len(set(STRATEGIES)) == 8


def test_a_label_must_be_text():
    with pytest.raises(InputError, match=r"^here, strategy: expected text, found 0$"):
        parse_strategy(0, "here")


@pytest.mark.parametrize(
    ("name", "place"),
    [("check-in", 2), ("Check-in", 1), ("CHECK IN", 1), ("questions", 0), ("Check", None)],
)
def test_a_name_finds_itself_before_another_spelling(name, place):
    assert find_strategy(name, ["Question", "Check-in", "check-in"]) == place
