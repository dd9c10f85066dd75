import io
import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from esc_models.core.errors import InputError
from esc_models.data.formats import records
from esc_models.data.formats.records import read_records


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def read(content):
        Path("f.json").write_bytes(content)
        return list(read_records("f.json"))

    return read


@pytest.mark.parametrize(
    ("content", "places"),
    [
        (b'{"a": 1}\n{"a": 2}', ["line 1", "line 2"]),
        (b'\xef\xbb\xbf{"a": 1}\r\n \r\n{"a": 2}\r\n\r\n', ["line 1", "line 3"]),
        (b'{\n"a": 1\n}\n{\n"a": 2\n}', ["line 1", "line 4"]),
        (b'[{"a": 1}]\n[{"a": 2}]', ["line 1, item 1", "line 2, item 1"]),
        (b'[\n{"a": 1},\n{"a": 2}\n]', ["item 1", "item 2"]),
    ],
)
def test_each_record_comes_with_its_place(read, content, places):
    assert read(content) == [(f"f.json, {places[0]}", {"a": 1}), (f"f.json, {places[1]}", {"a": 2})]


def test_keys_are_lower_cased_at_every_depth_and_values_are_not(read):
    assert read(b'{" A": [{"Text ": "Hi"}]}')[0][1] == {"a": [{"text": "Hi"}]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b'{"a": 1}\n{"a": "cu', "line 2, column 7: the JSON is malformed or cut off"),
        (b'{"a": 1}\n"word"', "line 2: expected a JSON object, found 'word'"),
        (b'{"a": "x", "A": "y"}', "line 1: the key 'A' stands twice"),
        (b'{"a": "caf\xe9"}', "byte 10: not UTF-8"),
        pytest.param(b"[" * 100_000, "line 1: maximum recursion", id="deep"),
    ],
)
def test_a_broken_file_is_told_by_place_and_cause(read, content, message):
    with pytest.raises(InputError, match=f"^f.json, {message}"):
        read(content)


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(records, "MAX_FILE_BYTES", 8)
    assert len(read(b'{"a": 1}')) == 1
    with pytest.raises(InputError, match="larger than the limit of 8 bytes"):
        read(b'{"a": 10}')


def test_a_dash_is_standard_input(monkeypatch):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b'{"a": 1}')))
    assert list(read_records("-")) == [("-, line 1", {"a": 1})]


@given(st.lists(st.fixed_dictionaries({"text": st.text() | st.just("a\u2028b")})))
def test_an_array_and_json_lines_give_back_what_was_written(tmp_path_factory, written):
    file = tmp_path_factory.getbasetemp() / "round-trip.json"
    lines = "\n".join(json.dumps(record, ensure_ascii=False) for record in written)
    for text in (lines, json.dumps(written, indent=1)):
        file.write_text(text, encoding="utf-8")
        assert [record for _, record in read_records(file)] == written
