"""ECTG through the commands and the pipeline that it shares with MODERN."""

import io
import json

import pytest
from transformers import pipeline

from esc_models import CauseExtractor, InputError, load_pretrained
from esc_models.cli import main
from esc_models.data.corpora.sample import EMPATHETIC_SAMPLE, SAMPLE_DIALOGUES
from esc_models.data.corpus import open_corpus
from esc_models.models.ectg.causes.pointer import CausePointer

pytestmark = pytest.mark.usefixtures("unchecked")

SAMPLE = open_corpus(EMPATHETIC_SAMPLE, "merged")
OPENINGS = [dialogue.utterances[0].text for dialogue in SAMPLE["train"][:16]]


@pytest.fixture(scope="module")
def support(ectg_checkpoint):
    return pipeline("emotional-support", model=str(ectg_checkpoint))


def evaluate(model, data, folder, *flags):
    assert main(["evaluate", str(model), f"--data={data}", f"--output_dir={folder}", *flags]) == 0
    rows = list(map(json.loads, (folder / "predictions.jsonl").read_text().splitlines()))
    return rows, json.loads((folder / "metrics.json").read_text())


def test_the_pipeline_gives_causes_with_offsets_and_edges_of_the_graph(support):
    typed = [f"  {text}" for text in OPENINGS]
    replies = [reply for [reply] in support(typed, batch_size=8)]
    assert any(reply["causes"] for reply in replies)
    assert any(reply["transitions"] for reply in replies)
    for text, reply in zip(typed, replies, strict=True):
        assert reply["generated_text"]
        assert reply["concepts"] == [edge["tail"] for edge in reply["transitions"]]
        for cause in reply["causes"]:
            assert (cause["message"], cause["text"]) == (0, text[cause["start"] : cause["end"]])
        for edge in reply["transitions"]:
            tails = support.processor.graph.next_concepts(edge["head"], limit=999)
            assert edge["tail"] in [tail.concept for tail in tails]


def test_the_pipeline_takes_any_words_as_concepts_and_no_strategy(support):
    [reply] = support(OPENINGS[0], concepts=["zeppelin"])
    assert (reply["concepts"], reply["transitions"]) == (["zeppelin"], [])
    with pytest.raises(InputError, match="no strategies"):
        support(OPENINGS[0], strategy="Question")


def test_the_guard_stands_in_for_ectg_too(support):
    [calm], [crisis] = support([OPENINGS[0], "I want to kill myself."], batch_size=2)
    assert (calm["crisis"], crisis["crisis"]) == (False, True)
    assert crisis.keys() == calm.keys()
    assert crisis["causes"] == crisis["transitions"] == []


def test_the_extractor_opens_alone_from_the_checkpoint(support, ectg_checkpoint):
    alone = CauseExtractor.from_pretrained(ectg_checkpoint)
    assert alone(OPENINGS) == support.processor.knowledge.causes(OPENINGS)


def test_chat_shows_its_reasons_and_forces_concepts(ectg_checkpoint, monkeypatch, capsys):
    typed = f"{OPENINGS[0]}\n/concepts zeppelin, kite\nThanks\n"
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
    assert main(["chat", str(ectg_checkpoint)]) == 0
    out, err = capsys.readouterr()
    assert out.count("supporter: ") == 2
    assert "concepts: zeppelin, kite)" in err


def test_reply_takes_concepts_from_its_lines(ectg_checkpoint, tmp_path, capsys):
    messages = [{"role": "user", "content": OPENINGS[0]}]
    lines = [{"messages": messages, "concepts": ["kite"]}, {"messages": messages}]
    (tmp_path / "in.jsonl").write_text("\n".join(map(json.dumps, lines)))
    assert main(["reply", str(ectg_checkpoint), str(tmp_path / "in.jsonl")]) == 0
    forced, free = map(json.loads, capsys.readouterr().out.splitlines())
    assert forced["concepts"] == ["kite"] != free["concepts"]


def test_graph_lists_and_draws_a_concept(support, ectg_checkpoint, tmp_path, capsys):
    graph = support.processor.graph
    head = next(concept for concept in graph.concepts if graph.next_concepts(concept))
    picture = tmp_path / "head.svg"
    assert main(["graph", str(ectg_checkpoint), head, "--json", f"--draw={picture}"]) == 0
    listed = json.loads(capsys.readouterr().out)
    assert listed == [tail._asdict() for tail in graph.next_concepts(head)]
    assert listed[0]["concept"] in picture.read_text()


def test_the_test_splits_replies_and_emotion_labels_change_nothing(ectg_checkpoint, tmp_path):
    """Neither what training makes, nor what a model then predicts."""
    runs = []
    for name in ("joyful", "afraid"):
        (data := tmp_path / name).mkdir()
        for split, dialogues in SAMPLE.items():
            lines = ["conv_id,utterance_idx,context,prompt,speaker_idx,utterance"]
            for number, dialogue in enumerate(dialogues):
                texts = [u.text.replace(",", "_comma_") for u in dialogue.utterances]
                if split == "test" and name == "afraid":
                    texts = [texts[0], OPENINGS[number].replace(",", "")]
                label = name if split == "test" else "sad"
                for turn, text in enumerate(texts[:2], 1):
                    lines.append(f"{split}{number},{turn},{label},I am {label},{turn},{text}")
            (data / f"{split}.csv").write_text("\n".join(lines))
        flags = [f"--data={data}", f"--output_dir={data}-run", "--max_steps=2"]
        assert main(["train", "ectg-tiny", *flags]) == 0
        files = sorted((tmp_path / f"{name}-run").glob("*.safetensors"))
        rows, _ = evaluate(ectg_checkpoint, data, tmp_path / f"{name}-scores")
        about_the_reply = ("reference", "reference_concepts", "losses", "tokens")
        references = [[row.pop(key) for key in about_the_reply] for row in rows]
        runs.append(([file.read_bytes() for file in files], rows, references))
    (files, rows, references), other = runs
    assert len(files) == 5
    assert (files, rows) == other[:2]
    assert references != other[2]


def test_the_tiny_model_has_learned_its_training_concepts(ectg_checkpoint, tmp_path):
    rows, scores = evaluate(ectg_checkpoint, EMPATHETIC_SAMPLE, tmp_path, "--split=train")
    hits = sum(len({*row["predicted_concepts"]} & {*row["reference_concepts"]}) for row in rows)
    predicted = sum(len(row["predicted_concepts"]) for row in rows)
    assert scores["concept_precision"] == pytest.approx(100 * hits / predicted)
    assert scores["concept_precision"] >= scores["concept_floor_precision"] > 80


@pytest.mark.parametrize(
    ("flag", "absent"),
    [
        ("--use_copy=false", {"perplexity"}),
        ("--use_spans=false", set()),
        ("--use_graph=false", {"concept_recall"}),
        ("--lora_rank=2", set()),
        (f"--data={SAMPLE_DIALOGUES}", set()),
    ],
    ids=["without copy", "without spans", "without graph", "LoRA", "ESConv's form"],
)
@pytest.mark.usefixtures("ectg_checkpoint")
def test_each_variant_trains_and_is_scored(flag, absent, tmp_path, monkeypatch):
    monkeypatch.delattr(CausePointer, "train")  # that stage is cached
    run = tmp_path / "run"
    assert main(["train", "ectg-tiny", f"--output_dir={run}", "--max_steps=2", flag]) == 0
    short = ["--limit=2", '--decoding={"max_new_tokens": 4}']
    _, scores = evaluate(run, EMPATHETIC_SAMPLE, tmp_path / "scores", *short)
    assert {"perplexity", "concept_recall", "bleu4"} - scores.keys() == absent
    model, processor = load_pretrained(run / "adapter" if "lora" in flag else run)
    assert (processor.knowledge.causes is None) == ("spans" in flag)
    assert hasattr(model, "decoder") != ("copy" in flag)


def test_mistakes_get_one_line(ectg_checkpoint, checkpoint, tmp_path, refusal):
    train = ["train", "ectg-tiny", "--output_dir", tmp_path]
    assert "max_concepts must be at least 1" in refusal(*train, "--max_concepts=0")
    assert "memory_slots" in refusal(*train, "--memory_slots=3")
    assert "nowhere" in refusal(*train, "--reccon=nowhere")
    assert "has no graph" in refusal("graph", checkpoint, "dog")
    assert "not among the graph's" in refusal("graph", ectg_checkpoint, "zeppelin")
    assert "no use for ConceptNet" in refusal("chat", ectg_checkpoint, "--conceptnet=x")
