import gc
import hashlib
import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import datasets
import pytest
import torch
from huggingface_hub import constants
from hypothesis import settings
from transformers import AutoModelForCausalLM, AutoTokenizer, GPT2Config, set_seed

from esc_models import CrisisGuard, ModernForConditionalGeneration, ModernProcessor, load_esconv
from esc_models.cli import main
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES, SAMPLE_GRAPH
from esc_models.data.corpus import read_corpus
from esc_models.training.tiny import tiny_backbone

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def corpora():
    """The folder of real corpora; tests that need it skip without it."""
    if not os.environ.get("ESC_MODELS_DATA"):
        pytest.skip("set ESC_MODELS_DATA to the folder of real corpora")
    return Path(os.environ["ESC_MODELS_DATA"])


@pytest.fixture(scope="session", autouse=True)
def _empty_caches(tmp_path_factory):
    """Keep built datasets and indexes out of the user's caches, and theirs out of the tests."""
    with pytest.MonkeyPatch.context() as patch:
        for module, name in (
            (datasets.config, "HF_DATASETS_CACHE"),
            (constants, "HF_ASSETS_CACHE"),
        ):
            folder = str(tmp_path_factory.mktemp("cache"))
            patch.setattr(module, name, folder)
            patch.setenv(name, folder)
        yield


@pytest.fixture(scope="session")
def backbone(_empty_caches):
    """A small random BART's folder."""
    return tiny_backbone(read_corpus(SAMPLE_DIALOGUES)["train"], seed=0)


@pytest.fixture(scope="session")
def sample(backbone):
    """A processor with emotions and concepts, fitted to the bundled sample, and its examples."""
    unfitted = ModernProcessor.from_backbone(
        backbone, conceptnet=SAMPLE_GRAPH, max_source_length=96
    )
    return load_esconv(SAMPLE_DIALOGUES, unfitted)


@pytest.fixture(scope="session")
def processor(sample):
    return sample[0]


@pytest.fixture(scope="session")
def new_model(backbone):
    """Makes an untrained model whose strategies' banks differ, and whose inputs all matter."""

    def make(**settings):
        torch.manual_seed(0)
        settings = {"memory_slots": 4, "dropout": 0.0} | settings
        model = ModernForConditionalGeneration.from_backbone(backbone, **settings)
        if model.config.use_memory:
            model.memory.write(10 * torch.randn(20, model.config.d_model), torch.arange(20) % 8)
        return model

    return make


@pytest.fixture(scope="session")
def checkpoint(tmp_path_factory):
    """The folder that `esc-models train modern-tiny` leaves."""
    folder = tmp_path_factory.mktemp("tiny")
    assert main(["train", "modern-tiny", "--output_dir", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def ectg_checkpoint(tmp_path_factory):
    """The folder that `esc-models train ectg-tiny` leaves."""
    folder = tmp_path_factory.mktemp("ectg")
    assert main(["train", "ectg-tiny", "--output_dir", str(folder)]) == 0
    return folder


@pytest.fixture(scope="session")
def language_model(backbone, tmp_path_factory):
    """A small random GPT-2's folder."""
    folder, tokenizer = tmp_path_factory.mktemp("gpt"), AutoTokenizer.from_pretrained(backbone)
    set_seed(0)
    ends = {"bos_token_id": tokenizer.eos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = GPT2Config(
        vocab_size=len(tokenizer), n_embd=16, n_layer=1, n_head=2, initializer_range=1.0, **ends
    )
    AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return folder


@pytest.fixture(scope="session")
def cached_guard():
    """Has the guard's encoder fetched, for tests that then go offline."""
    CrisisGuard().detector("A text that no other test has had read.")


@pytest.fixture
def unchecked(monkeypatch):
    """A tiny model's replies would fail the guard's check at random."""
    monkeypatch.setattr(CrisisGuard, "faults", lambda self, reply: frozenset())


@pytest.fixture
def refusal(capsys):
    """Runs a command that must be refused, and gives its line of complaint."""

    def run(*arguments):
        capsys.readouterr()
        assert main([*map(str, arguments)]) == 2
        out, err = capsys.readouterr()
        assert out == ""
        [line] = [line for line in err.splitlines() if line.startswith("esc-models: ")]
        assert err.endswith(line + "\n")
        return line

    return run


@pytest.fixture
def as_format_1():
    """Rewrites a checkpoint's or an adapter's folder as the first release stored it."""

    def rewrite(folder):
        (folder / "learned_dialogues.safetensors").unlink(missing_ok=True)
        for name in ("config.json", "processor_config.json", "lora_config.json"):
            if not (path := folder / name).exists():
                continue
            stored = {k: v for k, v in json.loads(path.read_text()).items() if "digest" not in k}
            path.unlink()
            version = {"format_version": 1} if "format_version" in stored else {}
            (folder / name.replace("lora", "adapter")).write_text(json.dumps(stored | version))
        return folder

    return rewrite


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
        # transformers keeps a client, which must not outlive the endpoint that it was made with.
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)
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


@pytest.fixture(scope="session", autouse=True)
def _imports_frozen():
    """Else each collection of garbage walks all of the libraries' objects."""
    gc.freeze()
    gc.set_threshold(50_000)
