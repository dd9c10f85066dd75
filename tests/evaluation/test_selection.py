import pytest

from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.evaluation.selection import select

EXCHANGE = (Utterance("seeker", "Hi."), Utterance("supporter", "Hello."))
CORPUS = {"test": [Dialogue(EXCHANGE * n, id=f"test-{at}") for at, n in enumerate((2, 0, 2, 1))]}


@pytest.mark.parametrize(
    ("limit", "examples", "dialogues"),
    [(1, 1, 1), (2, 2, 1), (3, 3, 3), (5, 5, 4), (10**30, 5, 4), (None, 5, 4)],
)
def test_a_limit_keeps_only_the_dialogues_that_it_needs(limit, examples, dialogues):
    selection = select(CORPUS, "merged", None, limit)
    ids = ["test-0:1", "test-0:3", "test-2:1", "test-2:3", "test-3:1"]
    assert [example.id for example in selection.examples] == ids[:examples]
    assert selection.dialogues == CORPUS["test"][:dialogues]
