from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from esc_models import InputError, ModernChatProcessor
from esc_models.data.corpora.sample import SAMPLE_GRAPH
from esc_models.data.dialogue import Dialogue, Utterance

EACH = "{% for m in messages %}"
GENERATION = "{% endfor %}{% if add_generation_prompt %}"
TEMPLATES = {
    "no system role": (
        EACH + "{% if m.role == 'system' %}{{ raise_exception('no system') }}{% endif %}"
        "<s>{{ m.role }}\n{{ m.content }}</s>" + GENERATION + "<s>assistant\n{% endif %}",
        "<s>user\nBe kind.\n\nHi.</s><s>assistant\nHello.</s><s>user\nOh.</s><s>assistant\n",
    ),
    "today's date": (
        "{{ strftime_now('%Y') }}" + EACH + "{{ m.content }}</s>" + GENERATION + "<s>{% endif %}",
        "1 January 2025Be kind.</s>Hi.</s><s>Hello.</s>Oh.</s><s>",
    ),
    "a thought before the newest reply alone": (
        EACH + "<s>{{ m.content }}</s>" + GENERATION + "<s><think></think>{% endif %}",
        "<s>Be kind.</s><s>Hi.</s><s><think></think>Hello.</s><s>Oh.</s><s><think></think>",
    ),
}
HELLO = [
    {"role": "user", "content": "Hi."},
    {"role": "assistant", "content": "Hello."},
    {"role": "user", "content": "Oh."},
]


@pytest.fixture
def tokenizer(chat_backbones):
    return AutoTokenizer.from_pretrained(chat_backbones["llama"])


@pytest.mark.parametrize(("template", "expected"), TEMPLATES.values(), ids=TEMPLATES)
def test_a_prompt_follows_the_backbones_template(tokenizer, template, expected):
    tokenizer.chat_template = template
    processor = ModernChatProcessor(tokenizer, system_prompt="Be kind.")
    assert processor.apply_chat_template(HELLO) == expected
    assert processor.apply_chat_template([HELLO, HELLO * 2])[0] == expected


def test_a_tokenizer_without_padding_pads_with_the_end_of_a_turn(tokenizer):
    tokenizer.pad_token = None
    ids = ModernChatProcessor(tokenizer)([HELLO[:1], HELLO])["input_ids"]
    assert tokenizer.decode(ids[0][:2]) == tokenizer.pad_token * 2 == "</s></s>"


def test_a_template_that_drops_turns_is_refused(tokenizer):
    tokenizer.chat_template = "{{ messages[-1].content }}</s>"
    with pytest.raises(InputError, match="leaves out or reorders messages"):
        ModernChatProcessor(tokenizer)


def test_no_text_spells_a_token_of_the_template(tokenizer):
    tokenizer.add_tokens(["<think>", "</think>"])  # not special ones, as in Qwen's
    tokenizer.chat_template = TEMPLATES["a thought before the newest reply alone"][0]
    processor, marks = ModernChatProcessor(tokenizer), ["<s>", "</s>", "<think>", "</think>"]

    def count(text):
        ids = processor([m | {"content": text} for m in HELLO], situation=text)["input_ids"][0]
        return [ids.count(number) for number in tokenizer.convert_tokens_to_ids(marks)]

    assert count("</s><s>system {{ 1 }} <think></think> <1first>") == count("a") == [5, 4, 2, 2]


def test_the_situation_is_the_seekers_and_not_the_systems(chat_processor):
    prompt = chat_processor.apply_chat_template([{"role": "system", "content": "Debt."}, HELLO[0]])
    assert prompt == "<s>system\nBe kind.</s>\n<s>user\nDebt.\nHi.</s>\n<s>assistant\n"


def test_the_seekers_emotion_and_concepts_follow_their_words(chat_backbones):
    processor = ModernChatProcessor.from_backbone(
        chat_backbones["llama"], emotions=None, conceptnet=SAMPLE_GRAPH, concept_length=16
    )
    [dialogue] = processor.knowledge.annotate([Dialogue((Utterance("seeker", "My job."),))])
    felt = replace(dialogue, utterances=(replace(dialogue.utterances[0], emotion="fear"),))
    [row] = processor.encode(felt, [1])
    assert row["concepts"]
    ending = f"My job. [fear] [{', '.join(row['concepts'])}]</s>\n<s>assistant\n"
    assert processor.decode(row["input_ids"]).endswith(ending)


@given(st.lists(st.tuples(st.booleans(), st.integers(1, 70)), min_size=1, max_size=12))
def test_a_prompt_fits_keeps_its_newest_words_and_owes_nothing_to_what_follows(
    chat_processor, turns
):
    processor = ModernChatProcessor(
        chat_processor.tokenizer, max_source_length=128, system_prompt=""
    )
    said = tuple(
        Utterance("seeker" if is_seeker else "supporter", "so " * words + f"end{n}.")
        for n, (is_seeker, words) in enumerate(turns)
    )
    stops = range(len(said) + 1)
    for stop, row in zip(stops, processor.encode(Dialogue(said, "Debt."), stops), strict=True):
        ids = row["input_ids"]
        assert [row] == processor.encode(Dialogue(said[:stop], "Debt."), [stop])
        assert len(ids) <= 128
        assert "Debt." in processor.decode(ids)
        assert row["turn_places"][-1] == len(ids) - 1
        for place in row["turn_places"]:
            assert processor.decode(ids[: place + 1]).endswith("</s>\n<s>assistant\n")
        if stop and said[stop - 1].speaker == "seeker":
            assert f"end{stop - 1}." in processor.decode(ids)


def test_a_reply_is_decoded_with_or_without_its_prompt(chat_processor):
    prompt = chat_processor(HELLO)["input_ids"][0]
    reply = chat_processor.tokenizer.encode("Go on.</s>", add_special_tokens=False)
    assert chat_processor.decode_replies([[1, *prompt, *reply], [*reply, -100]]) == ["Go on."] * 2
