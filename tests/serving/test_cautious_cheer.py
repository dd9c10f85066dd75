from types import SimpleNamespace

import torch

from esc_models.core.random_models import learn_tokenizer
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.serving.cautious_cheer import CautiousCheer


def test_only_the_opening_of_a_reply_to_no_glad_message_loses_its_cheer():
    tokenizer = learn_tokenizer(["That is great"], 300, 1)
    processor = SimpleNamespace(tokenizer=tokenizer, knowledge=SimpleNamespace(emotions=list))
    glad, sober = Utterance("seeker", "joy"), Utterance("seeker", "neutral")
    dialogues = [Dialogue((sober, glad)), Dialogue((glad, sober, Utterance("supporter", "joy")))]
    cautious, scores = CautiousCheer(dialogues, processor), torch.zeros(4, len(tokenizer))
    [great] = tokenizer.encode(" great", add_special_tokens=False)

    def banned(length):  # with two beams for each
        return cautious(torch.zeros(4, length), scores).isinf().nonzero().tolist()

    assert banned(10) == banned(16) == [[2, great], [3, great]]
    assert banned(17) == []
