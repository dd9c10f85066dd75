import subprocess
import sys
from pathlib import Path

import pytest

from esc_models.cli import COMMANDS, main
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "program", [["-m", "esc_models"], [Path(sys.executable).with_name("esc-models")]]
)
def test_help_answers_without_importing_torch(program):
    command = [sys.executable, "-X", "importtime", *program, "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "argparse" in imported
    assert not imported & {"torch", "transformers", "datasets"}
    assert all(name in result.stdout for name in COMMANDS)


@pytest.mark.parametrize("command", [*COMMANDS, "rate sheets", "rate report"])
def test_every_command_has_its_help(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([*command.split(), "--help"])
    assert capsys.readouterr().out.startswith(f"usage: esc-models {command} ")


def test_inspects_counts_do_without_torch_too():
    command = [sys.executable, "-X", "importtime", "-m", "esc_models", "inspect", SAMPLE_DIALOGUES]
    command.append("--counts_only")
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "Question" in result.stdout
    assert "torch" not in result.stderr


@pytest.mark.parametrize("then", ["import peft", "from transformers import pipeline"])
def test_importing_is_quick_and_yet_registers_the_models(then):
    program = (
        "import sys, esc_models; esc_models.InputError; assert 'torch' not in sys.modules\n"
        f"{then}\n"
        "from transformers import pipeline\n"
        "print(type(pipeline('emotional-support', model=sys.argv[1]).model).__name__)"
    )
    command = [sys.executable, "-c", program, ROOT / "tests/released/turn-causal"]
    assert subprocess.check_output(command, text=True) == "ModernForConditionalGeneration\n"
