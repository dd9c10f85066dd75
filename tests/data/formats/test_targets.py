import json

import pytest

from esc_models import EctgProcessor, ModernProcessor, export_esconv, load_esconv
from esc_models.data.corpus import read_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.formats.layout import Layout
from esc_models.data.protocols import cut_examples
from esc_models.models.ectg.graph.learning import learn_graph
from esc_models.training.tiny import tiny_encoder

MESSAGES = [
    {"role": "user", "content": "I lost my job."},
    {"role": "assistant", "content": "What happened?", "strategy": "Question"},
    {"role": "user", "content": "They let me go."},
    {"role": "assistant", "content": "Your own fault.", "strategy": "Blame", "weight": 0},
    {"role": "assistant", "content": "That is hard.", "strategy": "Others"},
]
TARGETS = ["What happened?", "That is hard."]


def replies(path, protocol="merged", **layout):
    dialogues = read_corpus(path, layout=Layout(**layout))["train"]
    return [e.reply for dialogue in dialogues for e in cut_examples(dialogue, protocol)]


@pytest.fixture
def folder(tmp_path):
    for split in ("train", "valid"):
        (tmp_path / f"{split}.jsonl").write_text(json.dumps({"messages": MESSAGES}))
    return tmp_path


@pytest.mark.parametrize("protocol", ["merged", "turns"])
def test_a_marked_utterance_is_no_part_of_the_reply_beside_it(folder, protocol):
    assert replies(folder, protocol) == TARGETS


def test_a_false_label_judges_the_last_reply_alone(tmp_path):
    (file := tmp_path / "f.json").write_text(json.dumps({"messages": MESSAGES, "kto_tag": False}))
    assert replies(file) == TARGETS[:1]


@pytest.fixture
def replies_of(tmp_path):
    def replies_of(*records, **layout):
        (tmp_path / "f.json").write_text(json.dumps(records))
        return replies(tmp_path / "f.json", **layout)

    return replies_of


def chat(*texts, **last):
    messages = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    return {"messages": [*messages[:-1], messages[-1] | last]}


@pytest.mark.parametrize("off", [0, 0.0, "0", False])
@pytest.mark.parametrize("key", ["label", "kto_tag", "weight", "train", "loss", "loss_scale"])
def test_zero_marks_a_reply_as_false_does_wherever_it_stands(replies_of, caplog, key, off):
    marked = [chat("a", "bad") | {key: off}, chat("b", "bad", **{key: off})]
    marked.append({"prompt": "c", "completion": "bad", key: off})
    assert replies_of(*marked, chat("d", "good", **{key: 1}) | {key: 1}) == ["good"]
    assert "not learned or scored" in caplog.text
    assert ("number of a class" in caplog.text) == (key == "label" and off is not False)


def test_a_label_judges_the_completion_beside_messages(replies_of):
    record = chat("a", "good", "b") | {"completion": "last"}
    assert replies_of(record | {"label": False}) == ["good"]
    assert replies_of(record | {"label": True}) == ["good", "last"]


def test_a_records_weight_is_that_of_all_its_replies(replies_of):
    assert replies_of(chat(*"abcd") | {"weight": 0}) == []


def test_a_label_of_zero_among_other_numbers_or_as_a_strategy_is_a_class(replies_of):
    records = [chat(f"{n}", "a", label=n) | {"label": n} for n in range(3)]
    assert replies_of(*records) == ["a"] * 3
    assert replies_of(chat("a", "b", label="0"), strategy_column="label") == ["b"]


def test_a_tables_rows_take_the_same_marks(tmp_path):
    file = tmp_path / "f.csv"
    file.write_text("dialogue_id,speaker,text,Weight\n1,user,a,0\n1,sys,b,0.0\n1,sys,c,0.5")
    assert replies(file) == ["c"]
    file.write_text("q,r,label\na,b,FALSE\nc,d,TRUE")
    assert replies(file, seeker_column="q", supporter_column="r") == ["d"]
    for other, expected in (("1", ["d"]), ("2", ["b", "d"])):
        file.write_text(f"q,r,label\na,b,0\nc,d,{other}")
        assert replies(file, seeker_column="q", supporter_column="r") == expected


@pytest.mark.parametrize("turn_causal", [False, True])
def test_a_marked_reply_is_read_but_neither_learned_nor_scored(backbone, folder, turn_causal):
    processor = ModernProcessor.from_backbone(backbone, emotions=None, turn_causal=turn_causal)
    fitted, data = load_esconv(folder, processor)

    def ids(text):
        return fitted.tokenizer(text)["input_ids"]

    assert [n for row in data["train"] for n in row["labels"]] == ids(TARGETS[0]) + ids(TARGETS[1])
    assert data["validation"]["reference"] == TARGETS
    assert "Your own fault." in fitted.tokenizer.decode(data["train"][-1]["input_ids"])
    assert fitted.strategies == ["Question", "Others"]


def test_an_export_keeps_the_marks(backbone, folder):
    export_esconv(folder, ModernProcessor.from_backbone(backbone, emotions=None), folder / "out")
    assert replies(folder / "out") == TARGETS


def test_ectg_neither_learns_nor_scores_a_marked_reply(backbone, folder):
    encoder = tiny_encoder(read_corpus(folder)["train"], 0)
    processor = EctgProcessor.from_backbone(backbone, causes=None, encoder=encoder, use_graph=False)
    _, data = load_esconv(folder, processor)
    assert data["train"]["reference"] == data["validation"]["reference"] == TARGETS


def test_a_marked_reply_gives_ectgs_graph_no_edge():
    def exchange(said, reply, target=True):
        return Dialogue((Utterance("seeker", said), Utterance("supporter", reply, target=target)))

    dialogues = [exchange(f"{whose} dog.", "The vet.") for whose in ("My", "Our", "Her")]
    dialogues += [exchange(f"{whose} exam.", "An idiot.", False) for whose in ("My", "Our", "Her")]
    graph = learn_graph(dialogues + [exchange("?", "?")] * 200, None)
    assert graph.concepts == ["dog", "vet"]


def test_the_mark_changes_a_runs_digest_of_its_data_only_where_it_is_set():
    stored = "Utterance(speaker='supporter', text='a', strategy=None, emotion=None, concepts=())"
    assert repr(Utterance("supporter", "a")) == stored
    assert repr(Utterance("supporter", "a", target=False)) != stored
