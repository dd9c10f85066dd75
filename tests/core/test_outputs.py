import json
from pathlib import Path
from unittest.mock import Mock

import pytest

from esc_models import InputError
from esc_models.core.outputs import OutputFolder


class Folder(OutputFolder):
    kind, mark = "test", "done"

    def recognise(self):
        return []


def put(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def content(folder):
    files = (path for path in folder.rglob("[!.]*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in files}


def write(path, files):
    with Folder(path).held() as folder:
        folder.check_free(files)
        with folder.writing(replaced=folder.own) as draft:
            put(draft, files)


def test_our_files_are_replaced_and_the_users_stay_beside_them(tmp_path):
    write(tmp_path, {"done": "1", "part/a": "1", "gone/a": "1", "edited": "1"})
    put(tmp_path, {"part/notes": "mine", "edited": "mine"})
    write(tmp_path, {"done": "2"})
    assert content(tmp_path) == {"done": "2", "part/notes": "mine", "edited": "mine"}
    assert not (tmp_path / "gone").exists()


@pytest.mark.parametrize(
    ("mine", "cause"),
    [("a", "a: in the way, and not written"), ("done", "changed since"), ("part", "part: in")],
)
def test_a_users_file_in_the_way_is_named(tmp_path, mine, cause):
    write(tmp_path, {"done": "1"})
    put(tmp_path, {mine: "mine"})
    with pytest.raises(InputError, match=cause):
        write(tmp_path, {"done": "2", "a": "2", "part/a": "2"})
    assert content(tmp_path) == {"done": "1", mine: "mine"}


def test_a_file_found_only_at_the_end_loses_neither_it_nor_the_work(tmp_path):
    put(tmp_path, {"done": "mine"})
    expected = pytest.raises(InputError, match="The new files are in")
    with expected as refusal, Folder(tmp_path).held() as folder, folder.writing() as draft:
        put(draft, {"done": "ours"})
    aside = Path(str(refusal.value).rpartition(" ")[2]).name
    assert content(tmp_path) == {"done": "mine", f"{aside}/done": "ours"}


def test_files_that_were_moving_in_at_an_interruption_are_ours_and_unfinished(
    tmp_path, monkeypatch
):
    write(tmp_path, {"a": "1", "done": "1"})
    replace, stop = Path.replace, Mock(side_effect=KeyboardInterrupt)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", lambda a, b: (stop if a.name == "done" else replace)(a, b))
        with pytest.raises(KeyboardInterrupt):
            write(tmp_path, {"a": "2", "done": "2"})
    assert content(tmp_path) == {"a": "2"}
    write(tmp_path, {"a": "3", "done": "3"})


def test_neither_a_link_nor_a_record_leads_out_of_the_folder(tmp_path):
    put(tmp_path, {"mine/a": "mine"})
    put(
        tmp_path / "out", {".esc-models-test.json": json.dumps({"../mine/a": None, "part/a": None})}
    )
    (tmp_path / "out" / "part").symlink_to(tmp_path / "mine")
    with pytest.raises(InputError, match="part: in the way"):
        write(tmp_path / "out", {"part/a": "ours"})
    write(tmp_path / "out", {"done": "ours"})
    assert content(tmp_path / "mine") == {"a": "mine"}


def test_a_second_writer_is_refused_and_a_failed_one_leaves_no_folder(tmp_path):
    with Folder(tmp_path / "a" / "b").held(), pytest.raises(InputError, match="is writing there"):
        write(tmp_path / "a" / "b", {"done": "2"})
    assert list(tmp_path.iterdir()) == []


def test_an_input_may_lie_in_the_folder_unless_it_would_change(tmp_path):
    out = tmp_path / "out"
    write(out, {"part/a": "1"})
    put(out, {"data.csv": "mine", "corpus/train.csv": "mine"})
    (tmp_path / "link").symlink_to(out / "part" / "a")
    with Folder(out).held() as folder:
        folder.check_apart([out / "data.csv", out / "corpus", "org/name", None])
        for source in (out, out / "part", out / "part" / "a", tmp_path / "link"):
            with pytest.raises(InputError, match="an input"):
                folder.check_apart([source])
