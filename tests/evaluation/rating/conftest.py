"""Made-up systems whose replies say who wrote them, and simulated raters who go by that."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from esc_models.cli import main


@dataclass
class Study:
    folder: Path
    key: Path

    def sheet(self, rater=1):
        return self.folder / f"rater-{rater}.csv"

    def rows(self, rater=1):
        with self.sheet(rater).open(encoding="utf-8-sig", newline="") as file:
            return list(csv.reader(file))

    def save(self, rows, rater=1, **dialect):
        with self.sheet(rater).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, **dialect).writerows(rows)

    def fill(self, judge, rater=1):
        """`judge` gets the number of a row's dialogue and its replies, and gives its answers."""
        header, *rows = self.rows(rater)
        start = 4 if "reply B" in header else 3
        for row in rows:
            row[start:-1] = judge(int(row[1].split()[-1]), *row[2:start])
        self.save([header, *rows], rater)
        return [header, *rows]


@pytest.fixture
def system(tmp_path):
    def system(name, dialogues=12, turns=2, **changes):
        lines = [
            {
                "id": f"test-{d}:{t}",
                "prediction": f"{name.upper()} answers turn {t} of {d}",
                "reference": f"Reference {t} of {d}",
                "situation": "Out of work.",
                "context": [{"role": "user", "content": f"Turn {t} of dialogue {d}"}],
            }
            | changes
            for d in range(dialogues)
            for t in range(turns)
        ]
        file = tmp_path / f"{name}.jsonl"
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))
        return file

    return system


@pytest.fixture
def make(tmp_path, system, capsys):
    def make(*flags, systems=("ours", "base"), name="study"):
        files = [system(each) if isinstance(each, str) else each for each in systems]
        arguments = [*files, "--output_dir", tmp_path / name, "--sample", 10, *flags]
        assert main(["rate", "sheets", *map(str, arguments)]) == 0
        capsys.readouterr()
        return Study(tmp_path / name, tmp_path / f"{name}.key.json")

    return make


@pytest.fixture
def report(capsys):
    def report(study, *sheets, text=False):
        arguments = [study.key, *(sheets or [study.folder]), *([] if text else ["--json"])]
        assert main(["rate", "report", *map(str, arguments)]) == 0
        printed = capsys.readouterr().out
        return printed if text else json.loads(printed)

    return report


@pytest.fixture
def refusal(capsys):
    def refusal(*arguments):
        assert main(["rate", *map(str, arguments)]) == 2
        printed = capsys.readouterr()
        assert not printed.out
        assert printed.err.count("\n") == 1
        return printed.err

    return refusal
