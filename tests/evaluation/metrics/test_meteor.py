import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pycocoevalcap.meteor.meteor import Meteor

from esc_models.evaluation.comparison.dialogues import find_dialogues
from esc_models.evaluation.comparison.measuring import measure
from esc_models.evaluation.comparison.uncertainty import draw
from esc_models.evaluation.metrics import meteor
from esc_models.evaluation.metrics.text import score_text
from esc_models.evaluation.metrics.words import split_words
from esc_models.evaluation.results.systems import Run

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="METEOR needs Java")

PAIRS = [
    ("That sounds hard.", "That sounds hard."),
    ("He talked with his kids", "He talks to the children"),
    ("I'm sorry about the job, a lot of people struggle.", "Many people struggle. I am sorry!"),
    ("", "What happened?"),
    ("Tell me more", ""),
    ("", ""),
    ("Hello", "Goodbye"),
    ("First line\r\nsecond\u2028line", "second line\nfirst line"),
    ("2 days", "2 long days"),
]
# pycocoevalcap cannot send the first, and sends the second in the encoding of the locale.
AWKWARD = [("so ||| sad", "so ||| sad"), ("très triste", "très triste")]


@pytest.fixture
def _no_java():
    """These tests look for Java as the package does."""


@pytest.fixture(scope="module")
def pairs(request):
    """`PAIRS`, and with the real corpora a sample of a published system's replies."""
    if not os.environ.get("ESC_MODELS_DATA"):
        return PAIRS
    file = request.getfixturevalue("corpora") / "peer_outputs" / "mime.jsonl"
    rows = map(json.loads, random.Random(0).sample(file.read_text("utf-8").splitlines(), 100))
    published = ((row["prediction"], row["reference"]) for row in rows)
    return [*PAIRS, *(pair for pair in published if "".join(pair).isascii())]


@pytest.fixture(scope="module")
def statistics(pairs):
    sides = zip(*AWKWARD, *pairs, strict=True)
    return meteor.meteor_statistics(*(list(map(split_words, side)) for side in sides))


@pytest.fixture
def aligned_already(pairs, statistics, monkeypatch):
    """Java takes ten seconds to start, and has aligned these pairs already."""
    known = [tuple(map(split_words, pair)) for pair in (*AWKWARD, *pairs)]
    monkeypatch.setattr(
        "esc_models.evaluation.metrics.meteor.meteor_statistics",
        lambda *sides: statistics[[known.index(pair) for pair in zip(*sides, strict=True)]],
    )


@pytest.fixture
def fake_java(tmp_path, monkeypatch):
    """Empty the PATH, and give a way to put a script on it as `java`."""
    monkeypatch.setenv("PATH", str(tmp_path))

    def install(script):
        (tmp_path / "java").write_text(script)
        (tmp_path / "java").chmod(0o755)

    return install


def reason_for_no_meteor(caplog):
    scores = score_text(["so sad"], ["so sad"])
    assert scores["meteor"] is None
    assert scores["rouge_l"] == pytest.approx(100)
    [line] = (record.message for record in caplog.records if record.levelname == "WARNING")
    assert "\n" not in line
    return line


@needs_java
def test_corpus_and_single_scores_agree_with_pycocoevalcap(pairs, statistics, aligned_already):
    predictions, references = (
        {n: [" ".join(split_words(text))] for n, text in enumerate(side)}
        for side in zip(*pairs, strict=True)
    )
    corpus, singles = Meteor().compute_score(references, predictions)
    rows = statistics[len(AWKWARD) :]
    assert meteor.corpus_meteor(rows) == pytest.approx(corpus)
    assert [meteor.corpus_meteor(row[None]) for row in rows] == pytest.approx(singles)
    assert score_text(*zip(*pairs, strict=True))["meteor"] == pytest.approx(100 * corpus)


@needs_java
def test_compared_systems_and_their_resamples_score_as_their_own_rows_do(
    statistics, aligned_already
):
    rows = [{"prediction": p, "reference": r} for p, r in (*AWKWARD, *PAIRS)]
    places = {Run(Path(), [rows[n] for n in own], {}): own for own in ([4, 2, 3, 2], [8, 3, 0])}
    for run, measured in measure(find_dialogues(list(places)), ["meteor"], 20, 0).items():
        own, estimate = statistics[places[run]], measured.estimates["meteor"]
        drawn = (own.repeat(weights, axis=0) for weights in draw(len(own), 20, 0))
        assert estimate.value == 100 * meteor.corpus_meteor(own)
        assert estimate.replicates / 100 == pytest.approx(list(map(meteor.corpus_meteor, drawn)))


@needs_java
def test_bars_and_accents_are_ordinary_text(statistics):
    assert meteor.corpus_meteor(statistics[: len(AWKWARD)]) == pytest.approx(1)


def test_without_java_the_other_scores_remain(fake_java, caplog):
    assert "install a Java runtime" in reason_for_no_meteor(caplog)


def test_without_the_extra_the_other_scores_remain(monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "pycocoevalcap", None)
    assert "pip install pycocoevalcap" in reason_for_no_meteor(caplog)


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("#!/bin/sh\necho 'no heap' >&2; echo more >&2; exit 1", "status 1 (no heap)"),
        ("#!/bin/sh\nexit 0", "did not print the counts"),
        ("#!/bin/sh\necho 1 word", "did not print the counts"),
        ("not a program", "reinstall Java"),
    ],
)
def test_with_a_broken_java_the_other_scores_remain(fake_java, caplog, script, reason):
    fake_java(script)
    assert reason in reason_for_no_meteor(caplog)


def test_a_java_that_never_answers_is_ended(fake_java, monkeypatch, caplog):
    fake_java(f"#!{sys.executable}\nimport signal\nsignal.pause()")
    monkeypatch.setattr(meteor, "WAIT_SECONDS", 0.05)
    started = []

    class Recorded(subprocess.Popen):
        def __enter__(self):
            started.append(self)
            return self

    monkeypatch.setattr(subprocess, "Popen", Recorded)
    assert "was stopped" in reason_for_no_meteor(caplog)
    [java] = started
    assert java.returncode is not None


def test_a_slow_java_is_waited_for_while_it_prints(fake_java, monkeypatch):
    fake_java("#!/bin/sh\necho 1")
    waits = []

    def wait(java, timeout=None):
        """Ten waits pass, with one more line in every other."""
        if timeout and len(waits) < 10:
            waits.append(timeout)
            with Path(java.args[-6]).with_name("output").open("a") as output:
                output.write("busy\n" * (len(waits) % 2))
            raise subprocess.TimeoutExpired(java.args, timeout)
        return real(java)

    real = subprocess.Popen.wait
    monkeypatch.setattr(subprocess.Popen, "wait", wait)
    with pytest.raises(meteor.MeteorUnavailable, match="did not print the counts"):
        meteor.meteor_statistics([["a"]], [["a"]])
    assert len(waits) == 10
