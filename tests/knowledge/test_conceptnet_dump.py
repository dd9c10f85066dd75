import gzip
import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from huggingface_hub import constants

from esc_models.core.errors import InputError
from esc_models.knowledge.conceptnet import dump as conceptnet_dump
from esc_models.knowledge.conceptnet.dump import load_conceptnet


def row(relation, start, end, details='{"weight": 1.0}'):
    return f"/a/[]\t/r/{relation}\t{start}\t{end}\t{details}\n"


DUMP = (
    row("RelatedTo", "/c/en/job/n/wn/act", "/c/en/pay_rise")
    + row("HasA", "/c/en/café/n", "/c/en/job", '{"weight": 2, "surfaceText": "a \\"job\\""}')
    + row("Antonym", "/c/en/job", "/c/en/leisure")
    + row("NotCapableOf", "/c/en/job", "/c/en/fly")
    + row("ExternalURL", "/c/en/job", "http://example.invalid/job")
    + row("Synonym", "/c/fr/emploi", "/c/en/job")
    + row("Synonym", "/c/en/job", "/c/enm/jobbe")
)
GZIPPED = gzip.compress(DUMP.encode())
NEIGHBOURS = ["café", "pay rise"]


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_ASSETS_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache" / "esc_models" / "conceptnet" / "default"


@pytest.fixture
def dump(tmp_path):
    path = tmp_path / "dump.csv"
    path.write_bytes(DUMP.encode())
    return path


@pytest.fixture
def server(monkeypatch):
    """A loopback server that gives each of its `replies` (status, length, body) once."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, length, body = self.server.replies.pop(0)
            self.send_response(status)
            if length is not None:
                self.send_header("Content-Length", str(length))
            self.end_headers()
            self.wfile.write(body)

    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/dump.csv.gz"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def job_neighbours(source):
    return load_conceptnet(source).related([["job"]], limit=10)


@pytest.mark.parametrize(
    "content",
    [
        DUMP.encode(),
        GZIPPED,
        DUMP.rstrip().encode(),
        ("\n" + DUMP.replace("\n", "\r\n \r\n")).encode("utf-8-sig"),
    ],
    ids=["plain", "gzip", "no final newline", "BOM, CRLF and blank lines"],
)
def test_only_wanted_english_edges_are_read_with_senses_folded(dump, content):
    dump.write_bytes(content)
    assert job_neighbours(dump) == NEIGHBOURS


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("job,boss\n", "5 tab-separated columns .* found 1"),
        (row("IsA", "/c/en/a", "/c/en/b").replace("/r/", ""), "expected a relation"),
        (row("IsA", "/c/en/a", "b"), "expected a concept"),
        (row("IsA", "/c/en/", "/c/en/b"), "has no term"),
        (row("IsA", "/c/fr/a", "/c/fr/b", '{"weig'), "cut off"),
        (row("IsA", "/c/en/a", "/c/en/b", '{"weight": 1,5}'), "malformed"),
        (row("IsA", "/c/en/a", "/c/en/b", "{}"), "found None"),
        (row("IsA", "/c/en/a", "/c/en/b", '{"weight": "1"}'), "found '1'"),
        (row("IsA", "/c/en/a", "/c/en/b", '{"weight": NaN}'), "found nan"),
        pytest.param("x" * 2**22, "longer than", id="endless row"),
    ],
)
def test_a_malformed_row_is_an_error_naming_its_line(dump, cache, line, cause):
    dump.write_bytes((DUMP + "\n" + line).encode())
    with pytest.raises(InputError, match=rf"dump\.csv, line 9: .*{cause}"):
        load_conceptnet(dump)
    assert list(cache.iterdir()) == []


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (GZIPPED[:-4], "gzip data is cut off"),
        (GZIPPED[:-8] + bytes(8), "gzip data is cut off or damaged"),
        (DUMP.encode("utf-16"), "not UTF-8"),
        (b"", "no usable edge"),
        (row("IsA", "/c/fr/chat", "/c/fr/animal").encode(), "no usable edge"),
    ],
    ids=["cut off", "wrong checksum", "UTF-16", "empty", "no English"],
)
def test_an_unreadable_dump_is_refused_and_not_cached(dump, cache, content, cause):
    dump.write_bytes(content)
    with pytest.raises(InputError, match=rf"dump\.csv.*{cause}"):
        load_conceptnet(dump)
    assert list(cache.iterdir()) == []


def test_a_missing_dump_is_named(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv: No such file or directory$"):
        load_conceptnet(tmp_path / "absent.csv")


def test_a_saved_index_is_a_source_under_any_name(dump, tmp_path):
    load_conceptnet(dump).save(tmp_path / "concepts")
    assert job_neighbours(tmp_path / "concepts") == NEIGHBOURS


def test_a_renamed_dump_is_not_built_again(dump, monkeypatch):
    load_conceptnet(dump)
    monkeypatch.delattr(conceptnet_dump, "build_index")
    assert job_neighbours(dump.rename(dump.with_name("other.csv"))) == NEIGHBOURS


def test_an_edited_dump_is_built_again(dump):
    load_conceptnet(dump)
    dump.write_bytes(DUMP.replace("pay_rise", "tax_rise").encode())
    assert job_neighbours(dump) == ["café", "tax rise"]


def test_a_damaged_cache_is_built_again(dump, cache):
    load_conceptnet(dump)
    [cached] = cache.iterdir()
    content = cached.read_bytes()
    cached.write_bytes(content[:-1])
    assert job_neighbours(dump) == NEIGHBOURS
    assert cached.read_bytes() == content


def test_an_interrupted_write_leaves_nothing_in_the_cache(dump, cache, monkeypatch):
    def interrupted(path, content):
        with path.open("wb") as file:
            file.write(content[:20])
        raise KeyboardInterrupt

    monkeypatch.setattr(Path, "write_bytes", interrupted)
    with pytest.raises(KeyboardInterrupt):
        load_conceptnet(dump)
    assert list(cache.iterdir()) == []


def test_a_url_is_downloaded_once_and_only_its_index_is_kept(server, cache):
    server.replies = [(200, len(GZIPPED), GZIPPED), (500, 0, b"")]
    assert job_neighbours(server.url) == job_neighbours(server.url) == NEIGHBOURS
    assert [path.suffix for path in cache.iterdir()] == [".safetensors"]


def test_an_index_that_the_first_release_cached_is_found(server, dump, cache):
    key = hashlib.sha256(server.url.encode()).hexdigest()
    load_conceptnet(dump).save(cache / f"{key}-v1.3.safetensors")
    server.replies = [(500, 0, b"")]
    assert job_neighbours(server.url) == NEIGHBOURS


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        ((404, 0, b""), "download failed: 404"),
        ((200, 9999, DUMP.encode()), "download was cut off"),
        ((200, None, GZIPPED[:-9]), "gzip data is cut off"),
        ((200, None, b"<html>Sign in</html>"), "line 1: expected ConceptNet's 5"),
    ],
)
def test_a_failed_download_is_one_line_and_the_next_try_starts_afresh(server, cache, reply, cause):
    server.replies = [reply, (200, len(GZIPPED), GZIPPED)]
    with pytest.raises(InputError, match=rf"\A{server.url}.*{cause}.*\Z"):
        load_conceptnet(server.url)
    assert list(cache.iterdir()) == []
    assert job_neighbours(server.url) == NEIGHBOURS


def test_a_silent_server_times_out(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr("esc_models.core.download.TIMEOUT_SECONDS", 0.05)
    with (
        HTTPServer(("127.0.0.1", 0), BaseHTTPRequestHandler) as silent,
        pytest.raises(InputError, match=r"download failed: .*timed out"),
    ):
        load_conceptnet(f"http://127.0.0.1:{silent.server_port}/dump.csv")


def test_conceptnets_own_sample_is_read(corpora):
    index = load_conceptnet(corpora / "conceptnet" / "assertions-sample.csv")
    assert index.mentions("Two tests") == ["test"]
    assert "quiz" in index.related([["test"]], limit=32)
