import base64
import hashlib
import json
import re
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from huggingface_hub import constants, get_session, hf_api, try_to_load_from_cache

from esc_models.cli import main

MINILM = "sentence-transformers/all-MiniLM-L6-v2"
NAME = r"(?P<name>[\w.-]+/[\w.-]+)"
API = rf"/api/(?P<kind>model|space)s/{NAME}"


class Repositories(BaseHTTPRequestHandler):
    """As much of the Hub's HTTP interface as an upload and a download use, with Git LFS."""

    def answer(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        for pattern, route in (
            ("/api/repos/create", self.create),
            ("/api/validate-yaml", lambda: self.send({})),
            (rf"{API}/preupload/\w+", self.preupload),
            (rf"{API}/commit/\w+", self.commit),
            (rf"{API}/tree/\w+", self.tree),
            (rf"{API}(/revision/\w+)?", self.info),
            (rf"(/spaces)?/{NAME}\.git/info/lfs/objects/batch", self.batch),
            (r"/lfs/(?P<oid>\w+)", self.store),
            (rf"/{NAME}/resolve/\w+/(?P<file>.+)", self.resolve),
        ):
            if match := re.fullmatch(pattern, unquote(urlsplit(self.path).path)):
                found = match.groupdict()
                self.repository = self.server.repositories.get(found.get("name"))
                if "name" in found and self.repository is None:
                    return self.send({}, 404, {"X-Error-Code": "RepoNotFound"})
                return route(**{key: found[key] for key in ("oid", "file") if key in found})
        self.send({"error": "no such route"}, 404)

    do_GET = do_HEAD = do_POST = do_PUT = answer

    def create(self):
        if self.server.refuses:
            return self.send({"error": "Invalid username or password."}, 401)
        asked = json.loads(self.body)
        name, kind = f"{asked['organization']}/{asked['name']}", asked.get("type", "model")
        status = 409 if name in self.server.repositories else 200
        new = {"id": name, "kind": kind, "private": asked.get("visibility") == "private"}
        self.server.repositories.setdefault(name, new | {"files": {}})
        self.send({"url": f"{self.url}/{'spaces/' * (kind == 'space')}{name}"}, status)

    def preupload(self):
        files = [
            {
                "path": file["path"],
                "uploadMode": "lfs" if file["path"].endswith(".safetensors") else "regular",
                "shouldIgnore": False,
            }
            for file in json.loads(self.body)["files"]
        ]
        self.send({"files": files})

    def batch(self):
        objects = [
            item | {"actions": {"upload": {"href": f"{self.url}/lfs/{item['oid']}"}}}
            for item in json.loads(self.body)["objects"]
        ]
        self.send({"objects": objects})

    def store(self, oid):
        self.server.large[oid] = self.body
        self.send({})

    def commit(self):
        files = self.repository["files"]
        for line in map(json.loads, self.body.splitlines()):
            key, value = line["key"], line["value"]
            if key == "file":
                files[value["path"]] = base64.b64decode(value["content"])
            elif key == "lfsFile":
                files[value["path"]] = self.server.large[value["oid"]]
            elif key == "deletedFile":
                del files[value["path"]]
        self.repository["commits"] = self.repository.get("commits", 0) + 1
        address = f"{self.url}/{self.repository['id']}/commit/{self.sha}"
        self.send({"commitUrl": address, "commitOid": self.sha})

    def tree(self):
        files = self.repository["files"].items()
        self.send([{"type": "file", "path": n, "size": len(c), "oid": "0"} for n, c in files])

    def info(self):
        about = {key: self.repository[key] for key in ("id", "private")}
        siblings = [{"rfilename": name} for name in self.repository["files"]]
        self.send(about | {"sha": self.sha, "siblings": siblings})

    def resolve(self, file):
        content, headers = self.repository["files"].get(file), {"X-Repo-Commit": self.sha}
        if content is None:
            return self.send({}, 404, headers | {"X-Error-Code": "EntryNotFound"})
        self.send(content, 200, headers | {"ETag": f'"{hashlib.sha1(content).hexdigest()}"'})

    @property
    def sha(self):
        return f"{self.repository.get('commits', 0):040x}"

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server.server_port}"

    def send(self, content, status=200, headers=()):
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        for name, value in {**dict(headers), "Content-Length": len(content)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="session")
def minilm(checkpoint):
    """The repository of the encoder that checkpoints name, from the cache that training filled."""
    folder = Path(try_to_load_from_cache(MINILM, "config.json")).parent
    files = {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}
    return {"id": MINILM, "private": False, "files": files}


@pytest.fixture
def hub(minilm, hub, monkeypatch):
    """The stand-in, taking uploads into `hub.repositories`, unless `hub.refuses`."""
    hub.RequestHandlerClass = Repositories
    hub.repositories, hub.large, hub.refuses = {MINILM: minilm}, {}, False
    monkeypatch.setattr(hf_api.api, "endpoint", constants.ENDPOINT)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
    monkeypatch.setenv("HF_TOKEN", "hf_stand_in")

    def keep_on_loopback(request):
        if request.url.host != "127.0.0.1":
            pytest.fail(f"a request was about to go to {request.url}")

    hooks = get_session().event_hooks
    monkeypatch.setitem(hooks, "request", [keep_on_loopback, *hooks["request"]])
    return hub


@pytest.fixture(scope="session", params=["checkpoint", "ectg_checkpoint"])
def trained(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def exported(trained, tmp_path_factory):
    folder = tmp_path_factory.mktemp("exported")
    assert main(["export", str(trained), str(folder)]) == 0
    return folder
