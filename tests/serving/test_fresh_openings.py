import pytest
from transformers import pipeline

from esc_models.core.tokenizer import text_ids

TALK = [
    {"role": role, "content": text}
    for role, text in zip(
        ["user", "assistant"] * 3,
        ["I lost my job.", "I am sorry.", "It hurts.", "That is hard.", "It is."],
        strict=False,
    )
]


@pytest.mark.parametrize("beams", [1, 2])
def test_a_reply_avoids_the_openings_of_as_many_replies_as_asked(new_model, processor, beams):
    support = pipeline("emotional-support", model=new_model(), processor=processor, guard=None)
    [wanted] = text_ids(processor.tokenizer, ["I am sorry."])
    pull = [[wanted[: n + 1], 100.0 * (n + 1)] for n in range(len(wanted))]

    def repeats(**options):
        options |= {"sequence_bias": pull, "max_new_tokens": len(wanted) + 1, "num_beams": beams}
        replies = support([TALK[:1], TALK[:3], TALK], batch_size=3, **options)
        return [reply["generated_text"].startswith("I am") for [reply] in replies]

    assert repeats() == [True, True, True]
    assert repeats(fresh_openings=1) == [True, False, True]
    support.model.generation_config.fresh_openings = 2
    assert repeats() == [True, False, False]
