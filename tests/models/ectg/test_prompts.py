import pytest
from transformers import AutoModelForCausalLM

from esc_models import ConceptPrompts, InputError, load_pretrained
from esc_models.data.corpora.sample import EMPATHETIC_SAMPLE
from esc_models.data.corpus import open_corpus

MESSAGES = [
    {"role": "user", "content": "Hello"},
    {"role": "assistant", "content": "Hi"},
    {"role": "user", "content": "My dog is ill"},
]


@pytest.fixture(scope="module")
def prompts(language_model, ectg_checkpoint):
    return ConceptPrompts(language_model, ectg_checkpoint, max_reply_tokens=8)


def test_a_prompt_is_the_messages_and_then_the_concepts(prompts, language_model):
    [row] = prompts(MESSAGES, concepts=["vet", "</s>"])
    assert prompts.tokenizer.decode(row["prompt_ids"]) == (
        "Hello</s>Hi</s>My dog is ill</s>Concepts: vet, </s></s>"
    )
    assert row["prompt_ids"].count(prompts.tokenizer.eos_token_id) == 4
    [plain] = ConceptPrompts(language_model, None, max_context_tokens=4)(MESSAGES)
    spelled = prompts.tokenizer.encode("My dog is ill</s>", add_special_tokens=False)
    assert plain == {"prompt_ids": spelled[-4:], "concepts": []}


def test_examples_hold_ectgs_predictions_and_learn_only_the_reply(prompts, ectg_checkpoint):
    model, processor = load_pretrained(ectg_checkpoint)
    rows = prompts.examples(EMPATHETIC_SAMPLE, "train", limit=40)
    openings = [d.utterances[0].text for d in open_corpus(EMPATHETIC_SAMPLE, "merged")["train"]]
    found = [row["concepts"] for row in rows if row["id"].endswith(":1")]
    assert any(found)
    assert found == model.predict_concepts(**processor(openings[: len(found)], return_tensors="pt"))
    for row in rows:
        learned = [token for token in row["labels"] if token >= 0]
        assert row["prompt_ids"] + learned == row["input_ids"]
        assert row["reference"].startswith(
            prompts.tokenizer.decode(learned, skip_special_tokens=True)
        )


def test_a_batch_writes_what_its_rows_write_alone(prompts, language_model):
    model, conversations = AutoModelForCausalLM.from_pretrained(language_model), [MESSAGES, "Hi"]
    alone = [prompts.write(model, prompts(one))[0] for one in conversations]
    assert all(alone)
    assert prompts.write(model, prompts(conversations)) == alone


def test_a_model_that_predicts_no_concepts_is_refused(language_model, checkpoint):
    with pytest.raises(InputError, match="only an ECTG model with a graph"):
        ConceptPrompts(language_model, checkpoint)
