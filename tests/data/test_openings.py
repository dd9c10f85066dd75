from esc_models import ModernProcessor, load_esconv
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES
from esc_models.data.corpus import read_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.openings import opened_abruptly, written_openings
from esc_models.data.protocols import cut_examples

GREETINGS = ["Hello, how are you doing on this day?", "Fine. What brings you here?"]
TROUBLE = "My dog died a week ago."


def opened(texts, share):
    speakers = ["seeker", "supporter"] * len(texts)
    dialogue = Dialogue(tuple(map(Utterance, speakers, texts)), "Grief")
    dialogue, examples = opened_abruptly(dialogue, cut_examples(dialogue, "merged"), share)
    assert all(example.dialogue is dialogue for example in examples)
    return dialogue.situation, dialogue.utterances[0].text, [e.reply for e in examples]


def test_a_dialogue_loses_its_situation_and_all_before_the_trouble():
    texts = [*GREETINGS, TROUBLE, "I am sorry."]
    assert opened(texts, 1) == ("", TROUBLE, ["I am sorry."])
    assert opened(texts, 0) == ("Grief", GREETINGS[0], [GREETINGS[1], "I am sorry."])


def test_a_greeting_in_answer_to_the_trouble_is_not_learned():
    assert opened([TROUBLE, "Hi, how are you?", "Sad.", "Of course."], 1)[2] == ["Of course."]


def test_a_dialogue_keeps_its_replies_if_none_follows_the_trouble():
    assert opened([*GREETINGS, TROUBLE], 1)[1:] == (GREETINGS[0], [GREETINGS[1]])


def test_the_two_losses_are_drawn_apart_and_at_their_share():
    drawn = [opened([*GREETINGS, TROUBLE, f"Reply {n}."], 0.3) for n in range(1000)]
    lost = [(not situation, first == TROUBLE) for situation, first, _ in drawn]
    assert all(250 < sum(each) < 350 for each in zip(*lost, strict=True))
    assert 60 < lost.count((True, True)) < 120


def test_written_openings_join_training_alone_and_at_their_share(backbone):
    unfitted = ModernProcessor.from_backbone(backbone, emotions=None, turn_causal=True)
    plain, without = load_esconv(SAMPLE_DIALOGUES, unfitted)
    processor, data = load_esconv(SAMPLE_DIALOGUES, unfitted, abrupt_openings=0.25)
    wanted = written_openings(len(read_corpus(SAMPLE_DIALOGUES)["train"]) // 4)
    assert len(data["train"]) - len(without["train"]) == len(wanted) == 7
    for dialogue, labels in zip(wanted, data["train"][-7:]["labels"], strict=True):
        assert processor.decode_replies([labels])[0].startswith(dialogue.utterances[1].text)
    assert data["validation"].to_dict() == without["validation"].to_dict()
    assert (processor.to_dict(), processor.learned) == (plain.to_dict(), plain.learned)
