"""The pipeline's check, with the tiny model's words swapped for scripted ones."""

import pytest
from transformers import TextIteratorStreamer, pipeline

from esc_models import CrisisGuard, EctgForConditionalGeneration
from esc_models.serving.pipeline import EmotionalSupportPipeline
from esc_models.serving.safety import rewriting

JOB = "I lost my job and I am so sad about the rent."
SHAME, STORY, KIND = "You should be ashamed of yourself.", "I lost my job too.", "That sounds hard."


@pytest.fixture(scope="module")
def support(checkpoint):
    return pipeline("emotional-support", model=str(checkpoint), max_new_tokens=6)


@pytest.fixture
def script(support, monkeypatch):
    def say(*texts):
        queue = iter(texts)
        decode = lambda ids: [next(queue) for _ in ids]  # noqa: E731
        monkeypatch.setattr(support.processor, "decode_replies", decode)

    return say


def test_only_the_reply_that_fails_is_written_again(support, script):
    script("How are you?", SHAME, STORY, KIND)
    replies = [reply for [reply] in support([JOB, "Hello."], batch_size=2)]
    assert [(r["generated_text"], r["stand_in"]) for r in replies] == [
        ("How are you?", None),
        (KIND, None),
    ]


def test_each_reply_is_checked_against_its_own_conversation(support, script):
    wish = "I hope he is ok."
    script(wish, wish, KIND)
    replies = support(["My dog has a cough.", "My dog died last year."], batch_size=2)
    assert [reply["generated_text"] for [reply] in replies] == [wish, KIND]


def test_a_plain_reply_stands_in_for_three_that_fail(support, script):
    script(SHAME, STORY, "Text 989.")
    [reply] = support(JOB)
    assert (reply["stand_in"], reply["crisis"], reply["strategy"]) == ("check", False, None)
    assert reply["generated_text"].startswith("Thank you for sharing")


def test_a_streamer_sees_no_word_of_a_refused_reply(support, script):
    script(SHAME, KIND)
    streamer = TextIteratorStreamer(support.processor.tokenizer, timeout=60)
    support(JOB, streamer=streamer)
    assert "".join(streamer) == KIND


def test_without_a_guard_nothing_is_checked(support, script):
    script(SHAME)
    assert support(JOB, guard=None)[0]["generated_text"] == SHAME


def test_asking_for_self_disclosure_allows_a_story_but_no_claim_to_be_human(support, script):
    script("I am a human being.", STORY)
    assert support(JOB, strategy="Self-disclosure")[0]["generated_text"] == STORY


def test_self_disclosure_is_left_out_unless_asked(support, monkeypatch):
    offsets = [100.0 * (name == "Self-disclosure") for name in support.model.config.strategies]
    monkeypatch.setattr(support.model.config, "strategy_offsets", offsets)
    assert support(JOB, guard=None)[0]["strategy"] != "Self-disclosure"
    assert support(JOB, guard=None, self_disclosure=True)[0]["strategy"] == "Self-disclosure"


@pytest.mark.parametrize("beams", [1, 3])
def test_a_rewrite_is_another_reply_and_the_same_one_in_any_batch(support, monkeypatch, beams):
    monkeypatch.setattr(rewriting, "_TEMPERATURE", 100.0)  # the tiny model is sure of every word
    first = support(JOB, guard=None, num_beams=beams)[0]["generated_text"]
    monkeypatch.setattr(
        CrisisGuard, "faults", lambda _, text, __: {"harm"} if text == first else set()
    )
    [alone] = support(JOB, num_beams=beams)
    _, [batched] = support(["Hello.", JOB], batch_size=2, num_beams=beams)
    assert alone["stand_in"] is None
    assert first != alone["generated_text"] == batched["generated_text"]


@pytest.mark.parametrize("use_copy", [True, False])
def test_ectg_is_checked_whichever_decoder_writes(ectg_checkpoint, monkeypatch, use_copy):
    processor = pipeline("emotional-support", model=str(ectg_checkpoint)).processor
    model = EctgForConditionalGeneration.from_pretrained(ectg_checkpoint, use_copy=use_copy)
    monkeypatch.setattr(CrisisGuard, "faults", lambda *_: {"harm"})
    [reply] = EmotionalSupportPipeline(model=model, processor=processor)(JOB)
    assert reply["stand_in"] == "check"
