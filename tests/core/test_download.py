import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
from huggingface_hub import constants

from esc_models.core.download import download
from esc_models.core.errors import InputError
from esc_models.data.corpora import empathetic_archive
from esc_models.data.corpora.sample import SAMPLE_CAUSES
from esc_models.data.corpus import EMPATHETIC_DIALOGUES, open_corpus
from esc_models.models.ectg.causes import reccon
from esc_models.models.ectg.causes.reccon import open_reccon, read_reccon

ARCHIVE = "empatheticdialogues.tar.gz"
TRAIN, VALID, TEST = (f"dailydialog_{split}.json" for split in ("train", "valid", "test"))


def archive():
    table = b"conv_id,utterance_idx,utterance\nc,1,I won.\nc,2,Well done!\n"
    member, file = tarfile.TarInfo("empatheticdialogues/test.csv"), io.BytesIO()
    member.size = len(table)
    with tarfile.open(fileobj=file, mode="w:gz") as members:
        members.addfile(member, io.BytesIO(table))
    return file.getvalue()


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        name = self.path.removeprefix("/")
        self.server.asked.append(name)
        self.server.headers = self.headers
        content = self.server.files[name]
        status, length, body = self.server.faults.pop(name, (200, len(content), content))
        self.send_response(status)
        self.send_header("Content-Length", str(length))
        self.end_headers()
        self.wfile.write(body)


@pytest.fixture(autouse=True)
def server(monkeypatch, tmp_path):
    """Both corpora on loopback. A file in `faults` is answered once with (status, length, body)."""
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files = dict.fromkeys((TRAIN, VALID, TEST), SAMPLE_CAUSES.read_bytes())
        server.files[ARCHIVE] = archive()
        server.asked, server.faults = [], {}
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(reccon, "RECCON_URL", url)
        monkeypatch.setattr(empathetic_archive, "ARCHIVE_URL", f"{url}/{ARCHIVE}")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def open_empathetic():
    return open_corpus(EMPATHETIC_DIALOGUES, "merged")


def test_empathetic_dialogues_is_fetched_once(server):
    corpus = open_empathetic()
    assert [utterance.text for utterance in corpus["test"][0].utterances] == [
        "I won.",
        "Well done!",
    ]
    assert open_empathetic() == corpus
    assert server.asked == [ARCHIVE]


def test_reccon_is_fetched_once(server):
    cases = open_reccon(None)
    assert cases["validation"] == cases["test"] == read_reccon(SAMPLE_CAUSES)["train"]
    assert open_reccon(None) == cases
    assert server.asked == [TRAIN, VALID, TEST]


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ((404, 0, b""), "the download failed: 404"),
        ((200, 99, b"{"), "the download was cut off"),
        ((200, 13, b"<p>Log in</p>"), "the answer is not"),
    ],
)
@pytest.mark.parametrize(
    ("fetch", "name", "flag", "asked"),
    [
        (open_empathetic, ARCHIVE, "--data", [ARCHIVE, ARCHIVE]),
        (lambda: open_reccon(None), VALID, "--reccon", [TRAIN, VALID, VALID, TEST]),
    ],
    ids=["EmpatheticDialogues", "RECCON"],
)
def test_a_failure_names_the_flag_and_the_next_try_fetches_what_is_missing(
    server, fault, cause, fetch, name, flag, asked
):
    server.faults[name] = fault
    with pytest.raises(InputError, match=rf"\A\S+/{name}: {cause}.*pass {flag} PATH.*\Z"):
        fetch()
    assert fetch()["test"]
    assert server.asked == asked


def test_a_corpus_that_the_first_release_cached_is_found(server, tmp_path):
    folder = tmp_path / "cache/esc_models/corpora/EmpatheticDialogues"
    folder.mkdir(parents=True)
    (folder / ARCHIVE).write_bytes(archive())
    assert open_empathetic()["test"]
    assert server.asked == []


def test_the_hub_token_stays_at_home(server, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_secret")
    open_empathetic()
    assert "hf_secret" not in str(server.headers)


def test_a_proxy_gets_the_address_as_it_was_given(server, monkeypatch):
    url = f"http://localhost:{server.server_port}/a%2Fb?key=%7E"
    server.files[url] = b"whole"
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{server.server_port}")
    download(url, file := io.BytesIO(), "it")
    assert file.getvalue() == b"whole"


def test_a_cache_that_cannot_be_written_is_named(tmp_path):
    (tmp_path / "cache").write_text("a file")
    with pytest.raises(InputError, match=r"cannot be cached .*pass --reccon PATH"):
        open_reccon(None)
