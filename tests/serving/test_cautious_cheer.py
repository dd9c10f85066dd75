from types import SimpleNamespace

import pytest
import torch

from esc_models.core.random_models import learn_tokenizer
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.serving.cautious_cheer import CautiousCheer

GLAD, SOBER = Utterance("seeker", "joy"), Utterance("seeker", "neutral")
CHEER = {" great", " Great", "Great"}


@pytest.fixture(scope="module")
def processor():
    """Its detector takes a message for the name of its emotion."""
    tokenizer = learn_tokenizer(["That is great", "Wow! Great", "That is not great"], 300, 1)
    return SimpleNamespace(tokenizer=tokenizer, knowledge=SimpleNamespace(emotions=list))


def banned(cautious, processor, ids):
    """The words that each row of `ids` may not go on with."""
    scores = cautious(ids, torch.zeros(len(ids), len(processor.tokenizer)))
    return [{processor.tokenizer.decode(n) for n in row.isinf().nonzero()} for row in scores]


def test_only_the_opening_of_a_reply_to_no_glad_message_loses_its_cheer(processor):
    dialogues = [Dialogue((SOBER, GLAD)), Dialogue((GLAD, SOBER, Utterance("supporter", "joy")))]
    cautious = CautiousCheer(dialogues, processor)
    first, sixth, seventh = (  # with two beams for each
        banned(cautious, processor, torch.zeros(4, length).long()) for length in (10, 16, 17)
    )
    assert first == sixth == [set(), set(), CHEER, CHEER]
    assert seventh == [set()] * 4


def test_a_denial_is_no_cheer(processor):
    ids = processor.tokenizer([" is", " not"], add_special_tokens=False)["input_ids"]
    cautious = CautiousCheer([Dialogue((SOBER,))], processor)
    assert banned(cautious, processor, torch.tensor(ids)) == [CHEER, set()]


def test_glad_words_after_a_death_get_no_cheer(processor):
    cautious = CautiousCheer([Dialogue((Utterance("seeker", "My dad died."), GLAD))], processor)
    assert banned(cautious, processor, torch.zeros(1, 1).long()) == [CHEER]
