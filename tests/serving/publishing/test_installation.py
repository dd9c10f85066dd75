import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from esc_models.cli import main

ROOT = Path(__file__).parents[3]
OFFLINE = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def install(target, *source):
    run(sys.executable, "-m", "pip", "install", *OFFLINE, "--target", target, *source, cwd="/")
    return target


def files(folder):
    found = (path for path in (folder / "esc_models").rglob("*") if path.is_file())
    return {p.relative_to(folder): p.read_bytes() for p in found if "__pycache__" not in p.parts}


@pytest.fixture(scope="module")
def from_wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "--wheel-dir", folder, ROOT)
    return install(folder / "site", *folder.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_package(from_wheel):
    assert files(from_wheel) == files(ROOT / "src")


def test_installed_from_the_wheel_it_trains_and_replies_offline(
    from_wheel, checkpoint, cached_guard, tmp_path
):
    program = (
        "import sys, esc_models.cli as cli\n"
        "assert cli.__file__.startswith(sys.argv[1])\n"
        "assert cli.main(['train', 'modern-tiny', '--output_dir=run', '--max_steps=2']) == 0\n"
        "assert cli.main(['reply', 'run', '-']) == 0"
    )
    said = run(
        *(sys.executable, "-c", program, from_wheel),
        input='{"messages": [{"role": "user", "content": "I cannot sleep."}]}',
        cwd=tmp_path,
        env=os.environ | {"PYTHONPATH": str(from_wheel), "HF_HUB_OFFLINE": "1"},
    )
    assert len(json.loads(said.splitlines()[-1])["strategy_scores"]) == 8


def test_a_git_url_installs_the_same_files(from_wheel, tmp_path):
    clone = tmp_path / "clone"
    shutil.copytree(ROOT / "src", clone / "src")
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, clone)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], [*author, "commit", "--no-gpg-sign", "-m", "All"]):
        run("git", *command, cwd=clone)
    assert files(install(tmp_path / "site", f"git+{clone.as_uri()}")) == files(from_wheel)


def test_an_exports_requirements_install_the_same_from_any_folder(from_wheel, checkpoint, tmp_path):
    assert main(["export", str(checkpoint), str(tmp_path / "out")]) == 0
    site = install(tmp_path / "site", "-r", tmp_path / "out" / "requirements.txt")
    assert files(site) == files(from_wheel)
    assert (site / "bin" / "esc-models").is_file()
    [metadata] = site.glob("esc_models-*+g*.dist-info/METADATA")
    assert "Requires-Dist: transformers" in metadata.read_text()
