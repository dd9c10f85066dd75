import pytest
from datasets import ClassLabel, Dataset, DatasetDict

from esc_models import ModernProcessor, export_esconv, load_esconv
from esc_models.core.errors import InputError
from esc_models.data.corpus import open_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.formats import records

SAID = (Utterance("seeker", "NA"), Utterance("supporter", "007", "Question"))
MESSAGES = [
    {"role": "user", "content": "NA", "strategy": None},
    {"role": "assistant", "content": "007", "strategy": "Question"},
]
TURNS = {
    "dialogue_id": [1, 1],
    "speaker": ["user", "assistant"],
    "text": ["NA", "007"],
    "strategy": [None, "Question"],
}


def chat():
    return Dataset.from_dict({"Messages": [MESSAGES], "situation": [None]})


def labelled():
    numbered = Dataset.from_dict(TURNS | {"speaker": [1, 0], "strategy": [-1, 1]})
    numbered = numbered.cast_column("speaker", ClassLabel(names=["assistant", "user"]))
    return numbered.cast_column("strategy", ClassLabel(names=["Others", "Question"]))


@pytest.mark.parametrize("make", [chat, lambda: Dataset.from_dict(TURNS), labelled])
def test_a_dataset_reads_alike_in_memory_streamed_saved_and_as_parquet(make, tmp_path):
    dataset = make()
    dataset.to_parquet(tmp_path / "log.parquet")
    dataset.save_to_disk(tmp_path / "saved")
    forms = dataset, dataset.with_format("numpy"), dataset.to_iterable_dataset()
    for source in (*forms, tmp_path / "log.parquet", tmp_path / "saved"):
        assert open_corpus(source, "merged") == {"train": [Dialogue(SAID, id="train-0")]}


def test_a_dataset_dicts_keys_are_its_splits(caplog):
    corpus = open_corpus(DatasetDict(test_sft=chat(), dev=chat(), extra=chat()), "merged")
    assert list(corpus) == ["validation", "test"]
    assert "splits left aside: extra" in caplog.text
    assert list(open_corpus(DatasetDict(everything=chat()), "merged")) == ["train"]


def test_a_mistake_in_a_dataset_is_told_by_its_index():
    dataset = Dataset.from_dict(TURNS | {"speaker": ["user", "coach"]})
    with pytest.raises(InputError, match=r"^the dataset, split train, row 1: unknown role 'coach'"):
        open_corpus(DatasetDict(train=dataset), "merged")
    with pytest.raises(InputError, match=r"no column 'text' .* --text_column"):
        open_corpus(dataset.rename_column("text", "body"), "merged")
    with pytest.raises(InputError, match="or a Dataset, found list"):
        open_corpus([MESSAGES], "merged")


def test_load_esconv_takes_a_dataset_and_its_names_and_reads_its_own_export(backbone, tmp_path):
    columns = {"chat": [*"aabb"], "speaker": ["client", "coach"] * 2, "text": [*"wxyz"]}
    dataset = Dataset.from_dict(columns | {"strategy": [None, "Grounding"] * 2})
    names = {"dialogue_column": "chat", "seeker_role": "client", "supporter_role": "coach"}
    processor = ModernProcessor.from_backbone(backbone, emotions=None)
    fitted, data = load_esconv(dataset, processor, **names)
    assert fitted.strategies == ["Grounding"]
    assert sorted(split[0]["reference"] for split in data.values()) == ["x", "z"]
    export_esconv(dataset, processor, tmp_path / "out", **names)
    _, again = load_esconv(tmp_path / "out", processor)
    assert [split[:] for split in again.values()] == [split[:] for split in data.values()]


def test_parquet_is_limited_by_rows_and_unpacked_size_and_must_be_whole(tmp_path, monkeypatch):
    file = tmp_path / "log.parquet"
    Dataset.from_dict({"text": ["a" * 100] * 1000}).to_parquet(file)
    monkeypatch.setattr(records, "MAX_FILE_BYTES", 50_000)
    with pytest.raises(InputError, match="unpacked: larger than the limit"):
        open_corpus(file, "merged")
    monkeypatch.setattr(records, "MAX_ROWS", 1)
    for source in (file, Dataset.from_dict(TURNS)):
        with pytest.raises(InputError, match="more rows than the limit of 1"):
            open_corpus(source, "merged")
    file.write_bytes(file.read_bytes()[:100])
    with pytest.raises(InputError, match="not a Parquet file, or damaged"):
        open_corpus(file, "merged")
