import hashlib
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora; tests that need it skip without it."""
    if not os.environ.get("ESC_MODELS_DATA"):
        pytest.skip("set ESC_MODELS_DATA to the folder of real corpora")
    return Path(os.environ["ESC_MODELS_DATA"])


class _HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self._send_headers()

    def do_GET(self):
        name, content = self._send_headers()
        self.server.downloads.append(name)
        self.wfile.write(content[: len(content) // 2] if name in self.server.cut_off else content)

    def _send_headers(self):
        repository, _, rest = self.path.partition("/resolve/")
        name = rest.partition("/")[2]
        found = repository == "/datasets/thu-coai/esconv" and name in self.server.files
        content = self.server.files[name].encode() if found else b""
        self.send_response(200 if found else 404)
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", f'"{hashlib.sha1(content).hexdigest()}"')
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return name, content

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub(monkeypatch, tmp_path_factory):
    """A stand-in on loopback for the Hub's ESConv, used by this process and those it starts.

    Put texts in `hub.files` by name. Names in `hub.cut_off` break off halfway, `hub.downloads`
    lists what was asked for, and `hub.cache` is the Hub cache, empty at first.
    """
    from huggingface_hub import constants

    with ThreadingHTTPServer(("127.0.0.1", 0), _HubHandler) as server:
        server.files, server.cut_off, server.downloads = {}, set(), []
        server.cache = tmp_path_factory.mktemp("hub")
        url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("HF_ENDPOINT", url)
        monkeypatch.delenv("TRANSFORMERS_OFFLINE", raising=False)
        # huggingface_hub reads the environment once, on import.
        monkeypatch.setattr(constants, "ENDPOINT", url)
        monkeypatch.setattr(
            constants,
            "HUGGINGFACE_CO_URL_TEMPLATE",
            url + "/{repo_id}/resolve/{revision}/{filename}",
        )
        for name, value in {
            "HF_HUB_CACHE": str(server.cache),
            "HF_HUB_OFFLINE": False,
            "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }.items():
            monkeypatch.setenv(name, str(value))
            monkeypatch.setattr(constants, name, value)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
