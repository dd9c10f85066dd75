import csv
import io
import tarfile

import pytest

from esc_models.core.errors import InputError
from esc_models.data.corpora import empathetic_archive
from esc_models.data.corpus import read_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.protocols import cut_examples

HEADER = "conv_id,utterance_idx,context,prompt,speaker_idx,utterance,selfeval,tags\n"
ROWS = [
    'hit:2_conv:4,1,proud,A secret_comma_ kept.,7,"I won_comma_ at last.,5|5|5_4|4|4,\n',
    "hit:2_conv:4,2,proud,A secret_comma_ kept.,8,Well done!,5|5|5_4|4|4,,Nice.|Oh no.\n",
    "hit:10_conv:20,1,sad,Another secret.,3,My café shut.,,\n",
    'hit:10_conv:20,2,sad,Another secret.,4,For "good"?,,\n',
    "hit:10_conv:20,3,sad,Another secret.,3,Yes.,,\n",
]
TABLE = HEADER + "".join(ROWS)
TEXTS = [['"I won, at last.', "Well done!"], ["My café shut.", 'For "good"?', "Yes."]]


def texts(dialogues):
    return [[utterance.text for utterance in dialogue.utterances] for dialogue in dialogues]


def resaved(**dialect):
    """The table as a program writes it, with real commas and quoting."""
    file = io.StringIO()
    rows = (line.split(",")[:8] for line in TABLE.splitlines())
    csv.writer(file, **dialect).writerows([c.replace("_comma_", ",") for c in r] for r in rows)
    return file.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "train.csv").write_bytes(text.encode())
        return read_corpus(tmp_path / "train.csv")["train"]

    return read


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "empatheticdialogues"
    folder.mkdir()
    for name, rows in {"train": ROWS, "valid": ROWS[:2], "test": ROWS[2:]}.items():
        (folder / f"{name}.csv").write_text(HEADER + "".join(rows), "utf-8")
    return folder


@pytest.fixture
def archive(folder):
    (folder / "._train.csv").write_bytes(b"\xff\x05")  # as macOS's tar adds
    path = folder.with_suffix(".tar.gz")
    with tarfile.open(path, "w:gz") as members:
        members.add(folder, folder.name)
    return path


def test_a_dialogue_holds_the_utterances_and_neither_the_prompt_nor_the_emotion(read):
    said = Utterance("seeker", '"I won, at last.'), Utterance("supporter", "Well done!")
    assert read(TABLE)[0] == Dialogue(said, situation="", id="train-0")
    assert read(TABLE.replace("proud", "angry").replace("secret", "lie")) == read(TABLE)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(TABLE, id="official"),
        pytest.param("\ufeff" + TABLE.replace("\n", "\r\n \r\n"), id="BOM, CRLF, blank lines"),
        pytest.param("My export\n\n" + TABLE + ",,,,,,,\n", id="title and empty row"),
        pytest.param(HEADER + "".join(reversed(ROWS)), id="rows in another order"),
        pytest.param(HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]), id="files joined"),
        pytest.param(TABLE.replace("conv_id", " Conv ID"), id="header retyped"),
        pytest.param(TABLE.replace(",2,", ",2.0,"), id="numbers with a point"),
        pytest.param(resaved(), id="quoted where needed"),
        pytest.param(resaved(delimiter=";", quoting=csv.QUOTE_ALL), id="semicolons, all quoted"),
        pytest.param(resaved(delimiter="\t"), id="tabs"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    assert texts(read(text)) == TEXTS


def test_two_stray_quote_marks_do_not_swallow_the_rows_between_them(read):
    rows = 'c,1,sad,P,1,"It broke,,\nc,2,sad,P,2,Oh.,,\nc,3,sad,P,1,in two",,\n'
    assert texts(read(HEADER + rows)) == [['"It broke', "Oh.", 'in two"']]


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        (ROWS[0], "utterance 1 of 'hit:2_conv:4' stands twice"),
        ("c,first,sad,P,1,Hi,,", "utterance_idx is 'first'"),
        ("c,0,sad,P,1,Hi,,", "utterance_idx is '0'"),
        (",1,sad,P,1,Hi,,", "conv_id is empty"),
        ("c,1,sad,P", "4 columns where the header has 8"),
        ("c,1,sad,P,1,Well, no,,", "9 columns .* _comma_"),
        ("c,1,sad,Well, no,1,Hi,,", "9 columns .* _comma_"),
        ("Total,9,,,,,,", "the conversation 'Total' has no text"),
    ],
)
def test_a_row_that_cannot_be_read_is_named(read, row, cause):
    with pytest.raises(InputError, match=rf"train\.csv, line 7: {cause}"):
        read(TABLE + row)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (HEADER, "no dialogues"),
        ("".join(ROWS), "no column 'dialogue_id'"),
        (resaved() + 'c,1,sad,P,1,"Hi,,\nc,2,sad,P,2,""Oh""",,', "stray quote mark has joined"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_missing_row_is_reported_and_the_roles_stay(read, caplog):
    dialogue = read(TABLE.replace(ROWS[3], ""))[1]
    assert [utterance.speaker for utterance in dialogue.utterances] == ["seeker", "seeker"]
    assert "lack a row: 1, first hit:10_conv:20" in caplog.text


def test_a_folder_and_its_archive_give_the_same_splits(folder, archive):
    (folder / "README.txt").write_text("About these files")
    corpus = read_corpus(folder)
    splits = {split: texts(dialogues) for split, dialogues in corpus.items()}
    assert splits == {"train": TEXTS, "validation": TEXTS[:1], "test": TEXTS[1:]}
    assert read_corpus(archive) == corpus


def test_a_cut_off_archive_is_refused(archive):
    archive.write_bytes(archive.read_bytes()[:200])
    with pytest.raises(InputError, match=r"tar\.gz: not a tar archive, or damaged or cut off"):
        read_corpus(archive)


def test_an_archive_is_limited_by_its_unpacked_size(archive, monkeypatch):
    monkeypatch.setattr(empathetic_archive, "MAX_FILE_BYTES", 600)
    with pytest.raises(InputError, match="unpacks to more than 600 bytes"):
        read_corpus(archive)


def test_the_real_corpus_has_its_known_counts(real_corpus):
    counts = {
        split: (
            len(dialogues),
            sum(len(dialogue.utterances) for dialogue in dialogues),
            sum(len(cut_examples(dialogue, "merged")) for dialogue in dialogues),
        )
        for split, dialogues in real_corpus("empathetic_dialogues").items()
    }
    assert counts == {
        "train": (19_533, 84_169, 40_254),
        "validation": (2_770, 12_078, 5_738),
        "test": (2_547, 10_973, 5_259),
    }
