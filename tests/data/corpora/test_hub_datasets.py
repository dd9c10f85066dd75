import hashlib
import json
from http.server import BaseHTTPRequestHandler
from urllib.parse import urlsplit

import pytest

from esc_models.core.errors import InputError
from esc_models.data.corpus import open_corpus
from esc_models.data.formats import records

COMMIT = "c" * 40
TABLE = "dialogue_id;speaker;text\n7;user;NA\n007;user;007\n"
CHAT = json.dumps({"messages": [{"role": "user", "content": "Hi"}]})


class Handler(BaseHTTPRequestHandler):
    """The Hub's answers about one dataset, team/logs."""

    def do_GET(self):
        path, files = urlsplit(self.path).path, self.server.files
        self.server.asked.append(path)
        listed = [
            {"type": "file", "path": name, "rfilename": name, "size": len(text), "oid": name}
            for name, text in files.items()
        ]
        name = path.removeprefix(f"/datasets/team/logs/resolve/{COMMIT}/")
        if path.startswith("/api/datasets/team/logs/tree/"):
            content = json.dumps(listed)
        elif path.startswith("/api/datasets/team/logs"):
            about = {"id": "team/logs", "sha": COMMIT, "private": self.server.private}
            content = json.dumps(about | {"siblings": listed})
        else:
            content = files.get(name, "")
        self.send_response(200 if content else 404)
        if not content:
            self.send_header("X-Error-Code", "RepoNotFound")
        self.send_header("X-Repo-Commit", COMMIT)
        self.send_header("ETag", f'"{hashlib.sha1(content.encode()).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content.encode())

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


@pytest.fixture
def logs(hub, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    hub.RequestHandlerClass, hub.asked, hub.private = Handler, [], False
    return hub


def texts(source):
    corpus = open_corpus(source, "merged")
    return {split: [d.utterances[0].text for d in each] for split, each in corpus.items()}


def test_a_hub_tables_cells_stay_text_and_it_is_found_again_offline(logs, monkeypatch):
    logs.files.update({"log.csv": TABLE, "README.md": "Our log", "logo.png": "not needed"})
    assert texts("team/logs") == {"train": ["NA", "007"]}
    assert not any("logo" in path for path in logs.asked)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert texts("team/logs") == {"train": ["NA", "007"]}
    with pytest.raises(InputError, match="no such file or folder, and the Hub could not be asked"):
        texts("team/others")


@pytest.mark.parametrize("private", [True, False])
def test_only_its_owner_can_reach_a_private_datasets_download(logs, private):
    logs.files["log.csv"], logs.private = TABLE, private
    assert texts("team/logs") == {"train": ["NA", "007"]}
    [folder] = logs.cache.glob("datasets--*")
    for path in (folder, next(folder.rglob("log.csv"))):
        assert (path.stat().st_mode & 0o077 == 0) == private


def test_splits_come_from_the_hubs_usual_file_names(logs):
    logs.files.update(
        {"data/train-00000-of-00001.jsonl": CHAT, "data/test-00000-of-00001.jsonl": CHAT}
    )
    assert texts("team/logs") == {"train": ["Hi"], "test": ["Hi"]}


def test_splits_come_from_the_dataset_card(logs):
    card = (
        "---\nconfigs:\n- config_name: default\n  data_files:\n  - {split: test, path: b.csv}\n---"
    )
    logs.files.update({"README.md": card, "a.csv": "not listed", "b.csv": TABLE})
    assert texts("team/logs") == {"test": ["NA", "007"]}


def test_several_configurations_without_a_default_are_not_guessed_at(logs):
    configs = "".join(f"- {{config_name: {name}, data_files: {name}.csv}}\n" for name in "ab")
    logs.files.update({"README.md": f"---\nconfigs:\n{configs}---", "a.csv": TABLE, "b.csv": TABLE})
    with pytest.raises(InputError, match=r"\['a', 'b'\].*give the path of one"):
        texts("team/logs")


def test_an_unknown_name_is_asked_for_once_and_told_as_both_path_and_name(logs):
    with pytest.raises(InputError, match=r"^dta/log: no such file or folder, and the Hub has no"):
        texts("dta/log")
    assert len(logs.asked) == 1


@pytest.mark.parametrize("path", ["log", "dta/log.csv", "./dta/log", "a/b/c", "team/logs"])
def test_a_mistyped_path_never_reaches_the_hub(logs, tmp_path, path):
    (tmp_path / "team").mkdir()
    with pytest.raises(InputError, match="No such file or directory"):
        texts(path)
    assert not logs.asked


def test_a_prefix_names_the_hub_even_beside_a_folder_of_that_name(logs, tmp_path):
    (tmp_path / "team").mkdir()
    logs.files["chat.jsonl"] = CHAT
    assert texts("hf://datasets/team/logs") == {"train": ["Hi"]}


def test_a_dataset_over_the_limit_is_refused_before_any_download(logs, monkeypatch):
    logs.files["log.csv"] = TABLE
    monkeypatch.setattr(records, "MAX_FILE_BYTES", 10)
    with pytest.raises(InputError, match="team/logs: larger than the limit of 10 bytes"):
        texts("team/logs")
    assert len(logs.asked) == 1
