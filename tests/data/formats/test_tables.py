import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models.core.errors import InputError
from esc_models.data.corpus import hold_out, read_corpus
from esc_models.data.dialogue import Dialogue, Utterance
from esc_models.data.formats import delimited, records, sources
from esc_models.data.formats.layout import Layout

HEADER = "dialogue_id;speaker;text;strategy;situation\n"
ROWS = [
    "007;seeker;NA;;Debts, mostly.\n",
    '007;supporter;"Which; the ""big"" one?";Question;\n',
    "7;seeker;007;;\n",
    "7;supporter;Go on.;;\n",
]
TABLE = HEADER + "".join(ROWS)
ASKED = Utterance("supporter", 'Which; the "big" one?', "Question")
DIALOGUES = [
    Dialogue((Utterance("seeker", "NA"), ASKED), "Debts, mostly.", "train-0"),
    Dialogue((Utterance("seeker", "007"), Utterance("supporter", "Go on.")), "", "train-1"),
]


def resaved(change=lambda row: row, **dialect):
    file = io.StringIO()
    rows = csv.reader(TABLE.splitlines(), delimiter=";")
    csv.writer(file, **dialect).writerows(map(change, rows))
    return file.getvalue()


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(text, name="log.csv", **layout):
        Path(name).write_bytes(text.encode())
        return read_corpus(name, layout=Layout(**layout))

    return read


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(TABLE, id="semicolons"),
        pytest.param(resaved(), id="commas"),
        pytest.param(resaved(delimiter="\t"), id="tabs"),
        pytest.param(resaved(delimiter="|", quoting=csv.QUOTE_ALL), id="bars, all quoted"),
        pytest.param("sep=~\n" + resaved(delimiter="~"), id="Excel's sep line"),
        pytest.param("\ufeff" + TABLE.replace("\n", "\r\n;;;;\r\n \r\n"), id="BOM, empty rows"),
        pytest.param(TABLE.replace("\n", "\r"), id="old Mac"),
        pytest.param('"Our log, by speaker\n\nText;;;;\n' + TABLE, id="title"),
        pytest.param(TABLE.replace("dialogue_id;speaker", " Dialogue ID ; SPEAKER"), id="names"),
        pytest.param(TABLE.replace(";seeker;", '; "Seeker"; '), id="spaces"),
        pytest.param(TABLE.replace("Which; the", "Which;\n\nthe"), id="quoted line breaks"),
        pytest.param(resaved(lambda row: row[::-1]), id="columns in another order"),
        pytest.param(resaved(lambda row: ["", *row, "x", "x"]), id="more columns"),
        pytest.param(TABLE.replace(";;\n", "\n"), id="short rows"),
        pytest.param(HEADER + "".join(ROWS).replace("\n", ";\n"), id="trailing separators"),
        pytest.param(HEADER + "".join(ROWS[n] for n in (0, 2, 1, 3)), id="interleaved"),
        pytest.param(HEADER + "".join([*ROWS[:2], HEADER, *ROWS[2:]]), id="files joined"),
        pytest.param(TABLE.replace("007;sup", ";sup").replace("7;sup", ";sup"), id="first ids"),
        pytest.param(TABLE.replace("Question;", "Question;Debts,  mostly."), id="told twice"),
        pytest.param(TABLE.replace("Debts, mostly.", "\n007;system;Debts, mostly."), id="system"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(read, text):
    assert read(text) == {"train": DIALOGUES}


def test_tab_separated_text_may_be_called_txt_and_need_not_quote(read):
    text = 'dialogue_id\tspeaker\ttext\n1\tuser\t"Fine" she said\n1\tassistant\t"Oh\n'
    [dialogue] = read(text, "log.txt")["train"]
    assert [utterance.text for utterance in dialogue.utterances] == ['"Fine" she said', '"Oh']


def test_a_layout_names_columns_and_several_roles(read):
    text = "Chat;Who;Situation;Move;Topic\n" + "".join(ROWS)
    text = text.replace("007;seeker", "007;Young Person").replace("seeker", "listener")
    columns = ("dialogue", "speaker", "text", "strategy", "situation")
    names = ("chat", "who", "situation", "move", "topic")
    layout = {f"{column}_column": name for column, name in zip(columns, names, strict=True)}
    assert read(text, **layout, seeker_role="young_person, listener") == {"train": DIALOGUES}


def test_a_split_column_comes_before_the_files_name(read):
    text = "dialogue_id,speaker,text,split\n1,user,a,\n1,sys,b,Dev\n2,user,c,\n"
    corpus = read(text, "test.csv")
    assert {split: each[0].origin for split, each in corpus.items()} == {
        "validation": "test.csv, row 2",
        "test": "test.csv, row 4",
    }


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("7;coach;Hi;;", "unknown role 'coach'.*--supporter_role"),
        ("7;;Hi;;", "speaker is empty"),
        (";seeker;Hi;;", "no dialogue id"),
        ("007;seeker;Hi;;Rent.", "the situation is 'Rent.', but row 2 .* has 'Debts, mostly.'"),
        ("7;supporter;Well; no;;", "6 cell.* holds ';' in quotes"),
        ("the rest of a message", "1 cell.* line breaks"),
        ('7;seeker;"Hi;;', "a quote mark is never closed"),
        ('7;seeker;"Hi" she said;;', "a quote mark .* text follows the closing one"),
        ('7;seeker;"Hi;;\n7;supporter;12";;', "a quote mark here has joined the next rows"),
        ("8;seeker;;;", "this dialogue has no text"),
        pytest.param("7;seeker;" + "a" * 100_001, "100,001 characters", id="long"),
        pytest.param("7;seeker;" + "a" * 200_000, "a cell is over the limit", id="longer"),
    ],
)
def test_an_ambiguous_row_is_told_by_file_row_and_cause(read, row, cause):
    with pytest.raises(InputError, match=rf"^log\.csv, row 6: {cause}"):
        read(TABLE + row)


@pytest.mark.parametrize(
    ("text", "layout", "message"),
    [
        ("", {}, "no dialogues"),
        (HEADER, {}, "no dialogues under the header"),
        (
            "Our log\nchat;speaker;body\n1;user;Well, no, I, um, can't",
            {},
            r"row 2: no column 'dialogue_id' or 'text' among \['chat', 'speaker', 'body'\]; "
            "name yours with --dialogue_column, --text_column",
        ),
        (TABLE, {"strategy_column": "move"}, "row 1: no column 'move'"),
        (TABLE.replace("situation", "Text"), {}, "row 1: the column 'text' stands twice"),
        (TABLE, {"text_column": "a", "split_column": "A"}, "--text_column and --split_column both"),
        (TABLE, {"seeker_role": "a,b", "supporter_role": "B"}, "both name 'B'"),
        (TABLE.replace("Which;", "Which\n") + "7;x;y", {}, r"row 6 \(line 7\): unknown role"),
        ("sep=;\n" + TABLE + "7;x;y", {}, r"row 6 \(line 7\): unknown role"),
        ("dialogue_id,speaker,text,split\n1,user,a,dev\n1,sys,b,test", {}, "row 3: the split is"),
        ("dialogue_id,speaker,text\n,user,a", {}, "row 2: no dialogue id"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(read, text, layout, message):
    with pytest.raises(InputError, match=message):
        read(text, **layout)


@pytest.mark.parametrize(
    ("text", "warning"),
    [
        (TABLE + "7;seeker;Well; no;", "row 6: a strategy is not read"),
        ("dialogue_id,speaker,text,\n1,user,Well, no", "row 2: a cell to the right"),
        ("dialogue_id,turn,speaker,text\n1,10,user,a\n1,9,sys,b", "row 3: turn goes back"),
        ("dialogue_id,speaker,text\n1,user,a\n1,user,a", "row 3: repeats the message before"),
        ("dialogue_id,speaker,text\n1,user,a\n1,tool,[]", "row 3: a tool's call or result"),
        ("dialogue_id,speaker,text,note\n1,user,a,\n,,,b", "row 3: left out"),
    ],
)
def test_what_may_be_a_slip_gets_a_warning(read, caplog, text, warning):
    read(text)
    assert f"log.csv, {warning}" in caplog.text


def test_size_and_rows_are_limited(read, monkeypatch):
    monkeypatch.setattr(records, "MAX_ROWS", 4)
    assert read(TABLE)
    with pytest.raises(InputError, match="more rows than the limit of 4"):
        read(TABLE + ROWS[3])
    monkeypatch.setattr(records, "MAX_FILE_BYTES", 99)
    with pytest.raises(InputError, match="larger than the limit of 99 bytes"):
        read(TABLE)


@pytest.mark.parametrize(
    ("name", "start", "row", "end"),
    [
        ("log.csv", "Title\ndialogue_id,speaker,text\n", '1,user,"a\nb"\r\n,,\n', ""),
        ("log.txt", "dialogue_id\tspeaker\ttext\r", "1\tuser\ta\r", ""),
        ("log.jsonl", "", '{"dialogue_id": 1, "speaker": "user", "text": "{[a"}\n', ""),
        ("log.json", "[", '{"dialogue_id": 1, "speaker": "user", "text": "a"},', "]"),
    ],
)
def test_a_table_past_the_limit_is_refused_unread(read, monkeypatch, name, start, row, end):
    for module in (delimited, records):
        monkeypatch.setattr(module, "MAX_ROWS", 3)
    assert read(start + (row * 3).removesuffix(",") + end, name)
    for reader in ("split_rows", "corpus_records"):
        monkeypatch.delattr(sources, reader)
    with pytest.raises(InputError, match=f"^{name}: more rows than the limit of 3"):
        read(start + (row * 4).removesuffix(",") + end, name)


def test_annotators_rows_are_one_message_with_their_commonest_strategy(read):
    labels = ["Others", "Question", "Question"]
    rows = (f"1,{n},{by},sys,Why?,{label}\n" for by, label in enumerate(labels) for n in (0, 1))
    [dialogue] = read("dialogue_id,turn,rater,speaker,text,strategy\n" + "".join(rows))["train"]
    assert dialogue.utterances == (Utterance("supporter", "Why?", "Question"),) * 2


@pytest.mark.parametrize(
    ("column", "cells", "count"),
    [
        ("message", "ok,Why?,ok", 3),
        ("utterance", "2,Why?,2", 3),
        ("turn", "client,helper,client", 3),
        ("message", "m1,m2,m1", 2),
        ("message_id", "a,b,a", 2),
    ],
)
def test_only_a_column_of_numbers_or_ids_makes_two_rows_one(read, column, cells, count):
    rows = map("1,{},{}\n".format, ("user,ok", "sys,Why?", "user,ok"), cells.split(","))
    [dialogue] = read(f"dialogue_id,speaker,text,{column}\n" + "".join(rows))["train"]
    assert len(dialogue.utterances) == count


def test_annotators_rows_of_a_post_and_its_reply_are_one_dialogue(read, caplog):
    text = "q,a,annotator_id,strategy\nu,r,1,Others\nu,s,1,\nu,r,2,Question\nu,r,3,Question"
    dialogues = read(text, seeker_column="q", supporter_column="a")["train"]
    said = [[(u.text, u.strategy) for u in dialogue.utterances] for dialogue in dialogues]
    assert said == [[("u", None), ("r", "Question")], [("u", None), ("s", None)]]
    assert "row 4: repeats an earlier row's message, which is read once" in caplog.text


def test_annotators_rows_without_numbers_are_refused(read):
    text = "dialogue_id,annotator,speaker,text\n1,A,user,No\n1,A,sys,Why?\n1,A,user,No\n"
    assert len(read(text)["train"][0].utterances) == 3
    with pytest.raises(InputError, match="row 5: repeats row 2 for another annotator"):
        read(text + "1,B,user,No")


def test_exchanges_with_one_id_are_one_dialogue(read):
    text = "dialogue_id,q,a,strategy\n1,Hi,Why?,Question\n2,Oh,Yes,\n1,Work,I see,"
    first, _ = read(text, seeker_column="q", supporter_column="a")["train"]
    said = [(u.text, u.strategy) for u in first.utterances]
    assert said == [("Hi", None), ("Why?", "Question"), ("Work", None), ("I see", None)]
    with pytest.raises(InputError, match="--seeker_column and --supporter_column go together"):
        read(text, seeker_column="q")


@pytest.mark.parametrize("column", ["Chat no", "user_id", "conversation_uuid", "Room key"])
def test_files_of_many_dialogues_are_not_taken_for_sessions(read, column):
    text = f"{column},speaker,text\n1,user,a\n1,sys,b\n2,user,c\n2,sys,d\n"
    for name in ("may.csv", "june.csv"):
        Path(name).write_text(text)
    with pytest.raises(InputError, match=f"'{column}' seems to tell dialogues apart; name it with"):
        read_corpus(".")
    assert len(read_corpus(".", layout=Layout(dialogue_column=column))["train"]) == 4


@pytest.mark.parametrize("train", [["11"], ["11", "12"]])
def test_a_split_of_one_session_reads_as_the_folders_others(read, caplog, train):
    for path in (*(f"train/{name}.csv" for name in train), "test/13.csv"):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_text("user_id,speaker,text\n1,user,a\n2,sys,b\n1,user,c\n2,sys,d\n")
    assert [len(dialogues) for dialogues in read_corpus(".").values()] == [len(train), 1]
    assert "read as one, unless --dialogue_column names one of ['user_id']" in caplog.text


def test_a_file_for_each_split_needs_ids(read):
    for name in ("train.csv", "test.csv"):
        Path(name).write_text("speaker,text\nuser,a\nsys,b\n")
    with pytest.raises(InputError, match="no column 'dialogue_id'"):
        read_corpus(".")


def test_the_advice_for_one_session_gives_one_dialogue(read, caplog):
    text = "id,speaker,text\n1,user,a\n2,sys,b"
    with pytest.raises(InputError, match="one dialogue, a column that numbers its rows will do"):
        read(text)
    assert len(read(text, dialogue_column="id")["train"]) == 1
    assert "no ids of dialogues, so it is read as one" in caplog.text


def test_ids_that_count_messages_get_a_warning(read, caplog):
    read("dialogue_id,speaker,text\n1,user,a\n2,sys,b")
    assert "every message has an id of its own" in caplog.text


TEXTS = st.text('aN0 ,;|\t"\n=é😀', min_size=1).filter(str.strip)


@given(
    st.lists(st.tuples(st.sampled_from(["7", "007", "NA"]), st.booleans(), TEXTS), min_size=1),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_pythons_writer_saves_comes_back(tmp_path_factory, rows, separator, quoting):
    rows = [(name, "seeker" if asks else "supporter", text) for name, asks, text in rows]
    file, expected = tmp_path_factory.getbasetemp() / "written.csv", {}
    with file.open("w", encoding="utf-8", newline="") as out:
        writer = csv.writer(out, delimiter=separator, quoting=quoting)
        writer.writerows([("dialogue_id", "speaker", "text"), *rows])
    for name, speaker, text in rows:
        expected.setdefault(name, []).append(Utterance(speaker, " ".join(text.split())))
    assert [list(d.utterances) for d in read_corpus(file)["train"]] == list(expected.values())


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (TABLE, "row 7: the id '007' also stands above a repeated header"),
        ("dialogue_id;speaker;text\n8;seeker;Hi\n", "row 6: a second header has other columns"),
    ],
)
def test_joined_files_never_fuse_two_dialogues(read, second, cause):
    with pytest.raises(InputError, match=cause):
        read(TABLE + second)


def test_a_stray_quote_is_caught_where_the_speaker_follows_the_text(read):
    with pytest.raises(InputError, match="row 2: a quote mark here has joined"):
        read('dialogue_id,text,speaker\n1,"I said hi,seeker\n1,He is 6 ft 2",supporter\n')


def test_numbered_strategies_stay_apart(read):
    codes = ["1.1", "11", "-1", "1", "1-1"]
    [dialogue] = read(HEADER + "".join(f"1;supporter;Hi;{code};\n" for code in codes))["train"]
    assert [utterance.strategy for utterance in dialogue.utterances] == codes


@pytest.mark.parametrize("unanswered", range(6))
def test_each_side_of_a_small_corpus_has_a_reply(read, unanswered):
    rows = (
        f"{n};seeker;Day {n};;\n" + f"{n};supporter;Hi;;\n" * (n != unanswered) for n in range(6)
    )
    for side in hold_out(read(HEADER + "".join(rows))).values():
        assert any(dialogue.utterances[-1].speaker == "supporter" for dialogue in side)
