import os
import resource
import shutil
import signal
from contextlib import contextmanager

import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from tokenizers.models import WordLevel

from esc_models.core.files import (
    DiskFullError,
    is_occupied,
    locked,
    scratch_in,
    staged,
    telling_full_disk,
)

WRITERS = {
    "python": lambda path: path.write_bytes(bytes(10**6)),
    "safetensors": lambda path: save_file({"w": torch.ones(10**6)}, path),
    "torch": lambda path: torch.save(torch.ones(10**6), path),
    "tokenizers": lambda path: Tokenizer(WordLevel({"a" * 10**6: 0}, "a")).save(str(path)),
}


@contextmanager
def little_room():
    """A limit on a file's size fails a write where a full disk does."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (10**5, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("write", WRITERS.values(), ids=WRITERS)
def test_a_full_disk_is_named_and_leaves_the_earlier_file(tmp_path, write):
    target = tmp_path / "file"
    target.write_text("earlier")
    expected = pytest.raises(DiskFullError, match=f"^{target}: .*make room")
    with expected, little_room(), staged(target) as draft:
        write(draft)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_a_full_disk_anywhere_in_a_command_is_one_line(refusal, monkeypatch):
    def fail(options):
        raise Exception("No space left on device (os error 28)")

    monkeypatch.setattr("esc_models.cli.score.run", fail)
    assert refusal("score", "file").startswith("esc-models: No space left on device; make room")


def test_another_fault_is_not_blamed_on_the_disk():
    with pytest.raises(RuntimeError, match="shapes"), telling_full_disk():
        raise RuntimeError("shapes differ")


def test_what_a_kill_leaves_goes_with_the_next_write(tmp_path):
    if (child := os.fork()) == 0:
        try:
            with locked(tmp_path), staged(tmp_path / "file") as draft:
                draft.write_text("half")
                os.kill(os.getpid(), signal.SIGKILL)
        finally:
            os._exit(1)
    os.waitpid(child, 0)
    assert [file.read_text() for file in tmp_path.glob(".incomplete-*/file")] == ["half"]
    assert not is_occupied(shutil.copytree(tmp_path, tmp_path.with_suffix(".copy")))
    with staged(tmp_path / "other") as draft:
        draft.touch()
    assert os.listdir(tmp_path) == ["other"]


def test_a_live_writers_draft_and_lock_stay(tmp_path):
    with locked(tmp_path), scratch_in(tmp_path) as first:
        with scratch_in(tmp_path):
            assert first.is_dir()
        with pytest.raises(TimeoutError), locked(tmp_path):
            pass
    assert os.listdir(tmp_path) == []


def test_a_folder_that_is_only_named_like_a_draft_stays(tmp_path):
    (tmp_path / ".incomplete-chapters").mkdir()
    assert is_occupied(tmp_path)
    assert os.listdir(tmp_path) == [".incomplete-chapters"]
