from datasets import Dataset

from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import cut_examples
from esc_models.evaluation.report.samples import draw_samples


def dialogues(count, exchanges):
    felt = Utterance("seeker", "I lost my job </s>", emotion="sadness", concepts=("rent",))
    talk = (felt, Utterance("supporter", "I am sorry.")) * exchanges
    opening = Utterance("seeker", "First words.")
    return [Dialogue((opening, *talk), "The rent.", f"test-{n}") for n in range(count)]


def draw(processor, dialogues, seed=0):
    examples = [example for dialogue in dialogues for example in cut_examples(dialogue, "merged")]
    sources = [processor.encode(example.dialogue, [example.start])[0] for example in examples]
    rows = [{"id": example.id} for example in examples]
    return draw_samples(examples, Dataset.from_list(sources), rows, processor, seed)


def pieces(sample, kind):
    return [text.strip() for line in sample.lines for its, text in line if its == kind]


def test_a_sample_shows_the_input_with_its_emotions_and_concepts(processor):
    [[sample]] = draw(processor, dialogues(1, 1))
    assert pieces(sample, "situation") == ["The rent."]
    assert pieces(sample, "history") == ["seeker: First words.", "seeker: I lost my job </s>"]
    assert pieces(sample, "emotion") == ["sadness"]
    [source] = processor.encode(sample.example.dialogue, [2])
    assert pieces(sample, "concept") == ["; ".join(source["concepts"]) + ";"]


def test_what_the_model_did_not_read_is_not_shown(processor):
    [samples] = draw(processor, dialogues(1, 20))
    assert samples[-1].example.start > 10
    assert "seeker: First words." not in pieces(samples[-1], "history")


def test_the_draw_is_seeded_and_of_a_fixed_size(processor):
    first, again, other = (draw(processor, dialogues(9, 4), seed) for seed in (1, 1, 2))
    assert first == again != other
    assert list(map(len, first)) == [3] * 6
    for samples in first:
        assert len({sample.example.dialogue.id for sample in samples}) == 1
        assert all(sample.row["id"] == sample.example.id for sample in samples)
