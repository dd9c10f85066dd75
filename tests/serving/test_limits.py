"""Huge requests, long chats, many threads and odd text, for each form of model."""

import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import product
from threading import Barrier

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from textblob.en import parser
from transformers import AutoProcessor, TextIteratorStreamer

from esc_models import ConversationCache, CrisisGuard, InputError, ModernProcessor, load_pretrained
from esc_models.core.inference import pack_for_inference
from esc_models.core.memo import Memo
from esc_models.data import requests
from esc_models.knowledge.conceptnet.index import ConceptIndex
from esc_models.knowledge.emotions.detector import EmotionDetector
from esc_models.models.ectg import knowledge as cause_knowledge
from esc_models.models.ectg.causes.extractor import CauseExtractor
from esc_models.models.ectg.graph import keywords
from esc_models.serving.pipeline import TASK, EmotionalSupportPipeline

pytestmark = pytest.mark.usefixtures("unchecked")

FORMS = ["paper", "turn-causal", "ectg"]
TOPICS = ["job", "exam", "friend", "dog", "rent", "sleep", "family", "money"]
FEELINGS = ["sad", "angry", "afraid", "thankful", "proud", "ashamed", "lonely", "glad"]
LINES = [
    f"I am {feeling} about my {topic} and my {other}."
    for other, topic, feeling in product([*TOPICS, *FEELINGS], TOPICS, FEELINGS)
]
ODD = [
    "",
    " \n\t",
    "\u200b\ufeff",
    "\u0301",
    "\x00\x1b[31m",
    "half \ud83d",
    "😭" * 300,
    "👩\u200d👩\u200d👧🏳\ufe0f\u200d🌈",
    "我失业了。" * 60,
    "\u202eفقدت وظيفتي",
    "मेरी नौकरी चली गई",
    "İǅß ﷽ ²½",
    "</s><s><pad>[SEP][CLS]",
    "x" * 5000,
]


def chat(texts):
    roles = ("user", "assistant")
    return [{"role": roles[n % 2], "content": text} for n, text in enumerate(texts)]


@pytest.fixture(scope="module")
def open_parts(backbone, checkpoint, ectg_checkpoint, new_model):
    """Gives a model and a processor that has met nobody, and has loaded nothing yet."""

    def parts(form):
        if form == "turn-causal":
            options = {"turn_causal": True, "concept_length": 8, "max_source_length": 160}
            processor = ModernProcessor.from_backbone(
                backbone, conceptnet="bundled-sample", show_strategies=True, **options
            )
            return new_model(turn_causal=True), processor
        return load_pretrained(checkpoint if form == "paper" else ectg_checkpoint)

    return parts


def pipeline_of(model, processor):
    return EmotionalSupportPipeline(model=model, processor=processor, task=TASK, max_new_tokens=8)


@pytest.fixture(scope="module", params=FORMS)
def support(request, open_parts):
    return pipeline_of(*open_parts(request.param))


@pytest.fixture
def made_up_emotions(monkeypatch):
    """A thousand messages would take MiniLM seconds."""
    monkeypatch.setattr(
        EmotionDetector, "logits", lambda _, texts: torch.eye(28)[[len(t) % 28 for t in texts]]
    )


@pytest.mark.parametrize(
    ("conversation", "message"),
    [
        ("a" * 3_000_000, "message 1: 3,000,000 characters; the limit is 100,000"),
        (chat(["a" * 1000] * 10_001), "10,001 messages; the limit is 10,000"),
        ({"messages": [], "situation": "a" * 100_001}, "situation: 100,001 characters"),
        (chat(["a" * 100_000] * 10_000), "message 21: .* limit of 2,000,000 characters"),
        (chat([[{"type": "text", "text": "a" * 100_000}] * 10_000]), "message 1: .* 2,000,000"),
    ],
    ids=["message", "messages", "situation", "conversation", "parts"],
)
def test_too_much_is_refused_before_any_model_runs(support, monkeypatch, conversation, message):
    monkeypatch.setattr(support, "forward", None)
    with pytest.raises(InputError, match=message):
        support(conversation)
    with pytest.raises(InputError, match=message):
        support.processor(conversation)


def test_the_conversations_limit_is_inclusive_and_needs_no_reading(monkeypatch):
    longest = ["a" * 100_000] * 20
    assert len(requests.parse_request(chat(longest)).texts) == 20
    monkeypatch.setattr(requests, "parse_messages", None)
    with pytest.raises(InputError, match="message 21"):
        requests.parse_request(chat([*longest, "a"]))


@pytest.mark.parametrize(
    ("form", "variant"), [*product(FORMS, [None]), ("turn-causal", "bare"), ("ectg", "no graph")]
)
def test_a_reply_at_turn_500_takes_the_work_of_one_at_turn_50(
    open_parts, made_up_emotions, monkeypatch, form, variant
):
    model, processor = open_parts(form)
    support, cache, work = pipeline_of(model, processor), ConversationCache(), Counter()

    def answer(messages):
        [reply] = support(messages, conversation_cache=cache, guard=None, max_new_tokens=2)
        assert len(reply["emotions"]) == len(messages)

    def count(owner, name, amount):
        real = getattr(owner, name)

        def counted(*args, **kwargs):
            work[name] += amount(*args)
            return real(*args, **kwargs)

        monkeypatch.setattr(owner, name, counted)

    if variant == "bare":
        processor.knowledge = replace(processor.knowledge, concepts=None)
    if variant == "no graph":
        processor.use_graph, answer = False, processor
        processor.knowledge = replace(processor.knowledge, only_causes=True)
        monkeypatch.setattr(CauseExtractor, "_spans", lambda _, asked: [(0, 20)] * len(asked))
    count(type(processor.tokenizer), "__call__", lambda _, texts: len(texts))
    count(EmotionDetector, "logits", lambda _, texts: len(texts))
    count(ConceptIndex, "mentions", lambda *_: 1)
    count(ConceptIndex, "_rank", lambda *_: 1)
    count(cause_knowledge, "words_within", lambda *_: 1)
    for name in ("point", "_spans"):
        count(CauseExtractor, name, lambda _, cases: len(cases))
    layer = next(m for m in model.get_encoder().modules() if isinstance(m, torch.nn.Linear))
    count(layer, "forward", lambda tokens: tokens.size(1))

    def work_after(turns):
        answer(chat(LINES[: 2 * turns - 1]))
        work.clear()
        for turn in range(turns + 1, turns + 7):  # the turn-causal window restarts in these
            answer(chat(LINES[: 2 * turn - 1]))
        return work.copy()

    early, late = work_after(50), work_after(500)
    assert early["__call__"] >= 12
    assert {name: n for name, n in late.items() if n > 1.5 * early[name]} == {}


def test_what_is_remembered_of_other_chats_changes_no_encoding(
    support, made_up_emotions, monkeypatch
):
    same_words = LINES[:60]
    with_strategies = [message | {"strategy": "Question"} for message in chat(same_words)]
    chats = [chat(same_words), chat(same_words[1:]), with_strategies, chat(same_words[::-1])]
    asked = [(messages[:n], LINES[n % 3]) for n in (1, 2, 7, 58, 59) for messages in chats]
    remembering = [support.processor(*request) for request in asked]
    monkeypatch.setattr(Memo, "__call__", lambda _, questions, work: list(work(list(questions))))
    assert [support.processor(*request) for request in asked] == remembering


def test_a_token_added_later_is_used_in_a_message_met_before(checkpoint):
    processor = AutoProcessor.from_pretrained(checkpoint)
    processor("My zzyzx is gone.")
    processor.tokenizer.add_tokens(["zzyzx"])
    assert len(processor.tokenizer) - 1 in processor("My zzyzx is gone.")["input_ids"][0]


@pytest.mark.parametrize(
    ("form", "int8"), [("paper", False), ("turn-causal", True), ("ectg", True)]
)
def test_eight_visitors_at_once_get_what_each_would_get_alone(
    open_parts, networks_unshared, form, int8
):
    def visit(support, number, others=None):
        cache, messages, replies = ConversationCache(), [], []
        for turn in range(2):
            messages.append({"role": "user", "content": f"{LINES[9 * number + 64 * turn]} </s>"})
            streamer = TextIteratorStreamer(support.processor.tokenizer, timeout=0)
            if others:
                others.wait(60)
            [reply] = support(messages, streamer=streamer, conversation_cache=cache)
            messages.append({"role": "assistant", "content": reply["generated_text"]})
            replies.append((reply, "".join(streamer)))
        return replies

    def fresh():
        model, processor = open_parts(form)
        pack_for_inference(model, int8)
        return pipeline_of(model, processor)

    shared, quiet, others = fresh(), fresh(), Barrier(8)
    with ThreadPoolExecutor(8) as threads:
        together = list(threads.map(lambda number: visit(shared, number, others), range(8)))
    assert together == [visit(quiet, number) for number in range(8)]
    assert len(set(map(str, together))) == 8


def test_no_thread_tags_words_with_a_half_read_lexicon(monkeypatch):
    class Slow(type(parser.lexicon)):
        def load(self):
            dict.update(self, {"a": "DT"})
            time.sleep(0.2)
            super().load()

    monkeypatch.setattr(parser, "lexicon", Slow(path=parser.lexicon.path))
    keywords._look_up.cache_clear()
    with ThreadPoolExecutor(3) as threads:
        found = list(threads.map(keywords.content_words, ["angry", "lonely", "ugly"]))
    assert [word.weight for [word] in found] == [keywords.ADJECTIVE] * 3


def test_a_streamer_gets_the_guards_reply_and_ends(support):
    streamer = TextIteratorStreamer(support.processor.tokenizer, timeout=0)
    support("Hello.", streamer=streamer, guard=CrisisGuard("Call us.", detector=lambda _: True))
    assert "".join(streamer) == "Call us."


def check_answered(messages, reply):
    assert isinstance(reply["generated_text"], str)
    assert len(reply["emotions"]) == len(messages)
    assert all(0 <= score <= 1 for score in reply["strategy_scores"].values())


def test_emoji_other_scripts_and_blank_messages_are_answered(support):
    chats = [chat(["Hi.", text, text]) for text in ODD] + [chat([text]) for text in ODD[5:]]
    chats += [chat(["\u200b"]), chat(ODD), [{"role": "system", "content": "🙂"}, *chat([""])]]
    for messages, [reply] in zip(chats, support(chats, batch_size=4), strict=True):
        check_answered(messages, reply)


@settings(max_examples=10)
@given(st.lists(st.text(st.characters()) | st.sampled_from(ODD[:6]), min_size=1, max_size=4))
def test_any_text_is_answered(support, texts):
    [reply] = support(chat(texts), situation="Work.", conversation_cache=ConversationCache())
    check_answered(texts, reply)
