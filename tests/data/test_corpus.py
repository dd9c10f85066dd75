import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models.core.errors import InputError
from esc_models.data.corpora.hub import fetch_esconv
from esc_models.data.corpus import hold_out, read_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.formats.layout import Layout


def record(situation="", strategy="Question", **fields):
    dialog = [
        {"speaker": "usr", "text": "I feel low."},
        {"speaker": "sys", "text": "Why?", "strategy": strategy},
    ]
    return {"situation": situation, "dialog": dialog, **fields}


def write(path, *records):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join(map(json.dumps, records)))
    return path


def situations(corpus):
    return {split: [d.situation for d in dialogues] for split, dialogues in corpus.items()}


def sizes(corpus):
    return {split: len(dialogues) for split, dialogues in corpus.items()}


@pytest.mark.parametrize(
    ("name", "split"),
    [
        ("train.txt", "train"),
        ("VALID.JSON", "validation"),
        ("dev.jsonl", "validation"),
        ("clinic_val2.json", "validation"),
        ("test-00000-of-00001.jsonl", "test"),
        ("latest.json", "train"),
        ("dev_and_test.json", "train"),
    ],
)
def test_a_word_of_the_file_name_gives_the_split(tmp_path, name, split):
    file = write(tmp_path / name, record("a"))
    assert situations(read_corpus(file)) == situations(read_corpus(tmp_path)) == {split: ["a"]}


def test_split_field_comes_before_the_file_name_and_ids_count_within_a_split(tmp_path):
    records = [record("a", split="Dev"), record("b", split=None), record("c", split="valid")]
    corpus = read_corpus(write(tmp_path / "test.jsonl", *records))
    assert situations(corpus) == {"validation": ["a", "c"], "test": ["b"]}
    ids = [dialogue.id for dialogues in corpus.values() for dialogue in dialogues]
    assert ids == ["validation-0", "validation-1", "test-0"]


def test_files_beside_split_files_are_left_aside_and_named(tmp_path, caplog):
    for name in ("train.txt", "all.json", "test.csv", "._test.txt"):
        write(tmp_path / name, record(name))
    assert situations(read_corpus(tmp_path)) == {"train": ["train.txt"]}
    assert caplog.messages == [f"{tmp_path}: reading train.txt; left aside: all.json, test.csv"]


@pytest.mark.parametrize(
    "paths",
    [
        ("Train/a.jsonl", "Validation/a.jsonl", "Test/a.jsonl"),
        ("Training/may/a.json", "dev/a.json", "TESTING/a.json"),
        ("Data/Train.jsonl", "Data/Val.jsonl", "Data/Test.jsonl"),
        ("training_data/train.json", "training_data/val_2.json", "training_data/test.json"),
        ("Train/test_anxiety.json", "Dev/a.json", "Test/training_day.json"),
    ],
)
def test_the_parts_of_a_path_give_its_split_in_any_case(tmp_path, paths):
    for path in paths:
        write(tmp_path / path, record(path))
    expected = zip(("train", "validation", "test"), paths, strict=True)
    assert situations(read_corpus(tmp_path)) == {split: [path] for split, path in expected}


def test_what_is_doubtful_or_left_aside_in_subfolders_is_named(tmp_path, caplog):
    for path in ("Train/test_1.json", "Train/.old/a.json", "data/all.json", "notes/a.json"):
        write(tmp_path / path, record(path))
    assert situations(read_corpus(tmp_path)) == {"train": ["Train/test_1.json"]}
    assert "test_1.json: its path names several splits, and is read as train" in caplog.text
    assert f"left aside: {Path('data/all.json')}, notes" in caplog.text


def test_files_of_one_split_are_joined_in_order_of_name(tmp_path):
    for name in "ba":
        write(tmp_path / f"{name}.json", record(name))
    dialogues = read_corpus(tmp_path)["train"]
    assert [(d.id, d.situation) for d in dialogues] == [("train-0", "a"), ("train-1", "b")]


def test_chat_messages_and_a_load_dataset_export_read_like_esconv(tmp_path):
    messages = [
        {"role": "user", "content": "I feel low."},
        {"role": "assistant", "content": "Why?", "strategy": "Question"},
    ]
    records = [{"situation": "a", "messages": messages}, {"text": json.dumps(record("a"))}]
    utterances = (Utterance("seeker", "I feel low."), Utterance("supporter", "Why?", "Question"))
    assert read_corpus(write(tmp_path / "f.jsonl", *records)) == {
        "train": [Dialogue(utterances, "a", "train-0"), Dialogue(utterances, "a", "train-1")]
    }


def test_own_strategies_are_kept_without_a_warning_in_their_commonest_spelling(tmp_path, caplog):
    labels = ["next  STEP", "Next step", "Humour", "Next step"]
    corpus = read_corpus(write(tmp_path / "f.json", *(record(strategy=name) for name in labels)))
    read = [dialogue.utterances[1].strategy for dialogue in corpus["train"]]
    assert read == ["Next step", "Next step", "Humour", "Next step"]
    assert not [each for each in caplog.records if each.levelname == "WARNING"]


def test_a_label_that_stands_for_no_label_is_kept_with_a_warning(tmp_path, caplog):
    corpus = read_corpus(write(tmp_path / "f.json", record(strategy="NA")))
    assert corpus["train"][0].utterances[1].strategy == "NA"
    assert "'NA' (1) is read as a strategy's name" in caplog.text


def test_a_layout_names_the_roles_and_keys_of_json(tmp_path):
    said = [{"from": "Human", "value": "Hi"}, {"from": "bot", "value": "Why?", "Tag": "question"}]
    file = write(tmp_path / "f.jsonl", {"topic": "a", "conversations": said})
    layout = Layout("conversations", "from", "value", "tag", "topic", None, "client, human", "BOT")
    utterances = (Utterance("seeker", "Hi"), Utterance("supporter", "Why?", "Question"))
    assert read_corpus(file, layout=layout) == {"train": [Dialogue(utterances, "a", "train-0")]}
    with pytest.raises(InputError, match=r"line 1, message 2: unknown role 'bot'.*--supporter_"):
        read_corpus(file, layout=replace(layout, supporter_role=None))
    with pytest.raises(InputError, match="nothing has the key 'tags' of --strategy_column"):
        read_corpus(file, layout=replace(layout, strategy_column="tags"))


def test_json_lines_may_have_a_record_for_each_utterance(tmp_path):
    rows = [
        {"Dialogue ID": 1, "speaker": "user", "text": "I feel low."},
        {"Dialogue ID": 1, "speaker": "assistant", "text": "Why?", "strategy": "Question"},
    ]
    expected = read_corpus(write(tmp_path / "a.jsonl", record()))
    assert read_corpus(write(tmp_path / "b.jsonl", *rows)) == expected


def test_blank_messages_are_left_out_and_counted(tmp_path, caplog):
    dialog = [*record()["dialog"], {"speaker": "sys", "text": "\n"}]
    file = write(tmp_path / "f.json", {"dialog": dialog})
    assert [u.text for u in read_corpus(file)["train"][0].utterances] == ["I feel low.", "Why?"]
    assert caplog.messages == [f"{file}: blank messages left out: 1"]


@pytest.mark.parametrize(
    ("records", "message"),
    [
        ([], "f.json: no dialogues"),
        ([record(), {"dialog": []}], "f.json, line 2: empty conversation"),
        ([{"situation": "a", "messages": []}], "f.json, line 1: empty conversation"),
        ([{"turns": []}], r"line 1: no \"dialog\" or \"messages\" list; the keys are \['turns'\]"),
        ([record(split="holdout")], "line 1: unknown split 'holdout'"),
        ([{"text": '{"dialog": ['}], 'line 1: the JSON under "text" is malformed or cut off'),
    ],
)
def test_a_bad_corpus_is_told_by_place_and_cause(tmp_path, records, message):
    with pytest.raises(InputError, match=message):
        read_corpus(write(tmp_path / "f.json", *records))


def test_missing_and_empty_folders_are_told(tmp_path):
    with pytest.raises(InputError, match="absent: No such file or directory"):
        read_corpus(tmp_path / "absent")
    with pytest.raises(InputError, match=r"no .csv, .tsv, .txt, .* file in this folder"):
        read_corpus(tmp_path)


def test_paper_protocol_reads_only_multiesc_files(tmp_path):
    write(tmp_path / "test.txt", record("hub"))
    with pytest.raises(InputError, match=r"test\.txt: .*needs MultiESC's files.*lwgkzl/MultiESC"):
        read_corpus(tmp_path, "paper")
    multiesc = record("multiesc")
    multiesc["dialog"][1]["all_strategy"] = ["Question"]
    file = write(tmp_path / "multiesc" / "test.txt", multiesc)
    for path in (tmp_path, file.parent, file):
        assert situations(read_corpus(path, "paper")) == {"test": ["multiesc"]}
    assert situations(read_corpus(tmp_path)) == {"test": ["hub"]}


def test_another_corpus_of_1300_dialogues_is_all_train(tmp_path, caplog):
    file = write(tmp_path / "ESConv.json", *(record(str(n)) for n in range(1300)))
    assert sizes(read_corpus(file)) == {"train": 1300}
    assert "no standard split" in caplog.text


def test_both_forms_of_esconv_give_the_same_dialogues_and_ids(real_corpus):
    corpus = real_corpus("esconv")
    assert sizes(corpus) == {"train": 910, "validation": 195, "test": 195}
    utterances = [sum(len(d.utterances) for d in split) for split in corpus.values()]
    assert utterances == [26_648, 5_678, 6_039]
    assert real_corpus("esconv/ESConv.json") == corpus


def test_esconv_is_recognised_with_stray_newlines_but_not_in_another_order(
    corpora, real_corpus, tmp_path
):
    records = json.loads((corpora / "esconv" / "ESConv.json").read_bytes())
    for each in records:
        each["dialog"][0]["content"] += "\n"
    assert read_corpus(write(tmp_path / "a.jsonl", *records)) == real_corpus("esconv")
    assert sizes(read_corpus(write(tmp_path / "b.jsonl", *reversed(records)))) == {"train": 1300}


def dialogues(count):
    return [Dialogue((Utterance("seeker", f"No. {n}"),), id=f"train-{n}") for n in range(count)]


@given(st.integers(2, 300))
def test_holding_out_is_repeatable_and_loses_or_shares_no_dialogue(count):
    corpus = {"train": dialogues(count)}
    result = hold_out(corpus)
    assert result == hold_out(corpus)
    ids = [dialogue.id for dialogue in result["train"] + result["validation"]]
    assert sorted(ids) == sorted(dialogue.id for dialogue in dialogues(count))
    assert corpus == {"train": dialogues(count)}


@given(
    st.lists(st.tuples(st.integers(0, 12), st.booleans()), min_size=2).filter(
        lambda x: x[0][0] != x[1][0]
    )
)
def test_copies_of_a_dialogue_stay_on_one_side(drawn):
    train = [
        Dialogue((Utterance("seeker", f"NO {n}!" if retyped else f"No. {n}"),), str(n))
        for n, retyped in drawn
    ]
    sides = situations(hold_out({"train": train}))
    assert len(sides["train"]) + len(sides["validation"]) == len(drawn)
    assert all(sides.values())
    assert not {*sides["train"]} & {*sides["validation"]}


def test_a_corpus_of_nothing_but_copies_is_still_split_with_a_warning(caplog):
    assert sizes(hold_out({"train": dialogues(1) * 3})) == {"train": 2, "validation": 1}
    assert "validation will mean nothing" in caplog.text


def test_an_existing_validation_split_is_kept():
    corpus = hold_out({"train": dialogues(30), "validation": dialogues(1)})
    assert corpus == {"train": dialogues(30), "validation": dialogues(1)}


def test_holding_out_needs_two_training_dialogues():
    with pytest.raises(InputError, match="no train split, only validation"):
        hold_out({"validation": dialogues(5)})
    with pytest.raises(InputError, match="one training dialogue"):
        hold_out({"train": dialogues(1)})


SERVED = {"train": ["train"], "validation": ["valid"], "test": ["test"]}


@pytest.fixture
def esconv_hub(hub):
    hub.files.update({f"{name}.txt": json.dumps(record(name)) for [name] in SERVED.values()})
    return hub


def test_esconv_is_downloaded_once(esconv_hub):
    assert situations(read_corpus(fetch_esconv())) == SERVED
    assert fetch_esconv().is_relative_to(esconv_hub.cache)
    assert esconv_hub.downloads == ["train.txt", "valid.txt", "test.txt"]


def test_downloaded_esconv_is_found_offline(esconv_hub, monkeypatch):
    folder = fetch_esconv()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert fetch_esconv() == folder


def test_a_download_cut_off_never_passes_for_whole_and_a_rerun_completes(esconv_hub, monkeypatch):
    monkeypatch.setattr("time.sleep", lambda seconds: None)
    esconv_hub.cut_off.add("test.txt")
    with pytest.raises(InputError, match=r"^cannot download test\.txt .*--data PATH"):
        fetch_esconv()
    with monkeypatch.context() as offline:
        offline.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
        with pytest.raises(InputError, match=r"cannot download test\.txt"):
            fetch_esconv()
    esconv_hub.cut_off.clear()
    assert situations(read_corpus(fetch_esconv())) == SERVED


def test_a_file_missing_from_the_hub_is_told_in_one_line(esconv_hub):
    del esconv_hub.files["valid.txt"]
    with pytest.raises(InputError, match=r"\Acannot download valid\.txt .*404.*--data PATH.*\Z"):
        fetch_esconv()


def test_a_fresh_process_downloads_from_hf_endpoint(esconv_hub):
    code = "from esc_models.data.corpora.hub import fetch_esconv; print(fetch_esconv())"
    folder = Path(subprocess.check_output([sys.executable, "-c", code], text=True).strip())
    assert folder.is_relative_to(esconv_hub.cache)
    assert situations(read_corpus(folder)) == SERVED
