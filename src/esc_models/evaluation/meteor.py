"""METEOR 1.5 (Denkowski and Lavie, 2014). The authors' Java program aligns the words."""

import shutil
import subprocess
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from esc_models.evaluation.words import Words

START_SECONDS = 300.0
SECONDS_PER_EXAMPLE = 0.05

# The program's parameters for English. Its matchers are exact, stem, synonym and paraphrase.
ALPHA, BETA, GAMMA, DELTA = 0.85, 0.2, 0.6, 0.75
MATCHER_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])

_COLUMNS = 23


class MeteorUnavailable(RuntimeError):
    """Says in one line why METEOR cannot run here, and what to do about it."""


def meteor_statistics(predictions: Sequence[Words], references: Sequence[Words]) -> np.ndarray:
    """[examples, 23]: the program's counts, in the order that `corpus_meteor` unpacks."""
    lines = _align(predictions, references)
    try:
        return np.array([line.split() for line in lines], float).reshape(len(references), _COLUMNS)
    except ValueError as error:
        raise MeteorUnavailable(
            "Java did not print the counts of every example; check that `java -version` works"
        ) from error


def corpus_meteor(statistics: np.ndarray) -> float:
    """METEOR, from 0 to 1, of any selection of rows of `meteor_statistics`."""
    totals = summable(statistics).sum(axis=0)
    # Each pair is (prediction, reference).
    words, function_words, matched_words = totals[0:2], totals[2:4], totals[21:23]
    if not matched_words.all():
        return 0.0
    content_matches, function_matches = (MATCHER_WEIGHTS @ totals[4:20].reshape(4, 4)).reshape(2, 2)
    precision, recall = (DELTA * content_matches + (1 - DELTA) * function_matches) / (
        DELTA * (words - function_words) + (1 - DELTA) * function_words
    )
    penalty = GAMMA * (totals[20] / matched_words.mean()) ** BETA
    return float((1 - penalty) / ((1 - ALPHA) / precision + ALPHA / recall))


def summable(statistics: np.ndarray) -> np.ndarray:
    """The counts such that a sum of rows scores as those rows do.

    An example that matches whole and in order is not fragmented at all, so it has no chunk.
    """
    counts = statistics.copy()
    counts[(counts[:, 0:2] == counts[:, 21:23]).all(axis=1) & (counts[:, 20] == 1), 20] = 0
    return counts


def _align(predictions: Sequence[Words], references: Sequence[Words]) -> list[str]:
    command = _command()
    seconds = START_SECONDS + SECONDS_PER_EXAMPLE * len(references)
    # Files, because the program's interactive mode reads "|||" in a text as a separator.
    with TemporaryDirectory() as folder:
        files = [Path(folder, "predictions.txt"), Path(folder, "references.txt")]
        for file, texts in zip(files, (predictions, references), strict=True):
            file.write_text("".join(" ".join(words) + "\n" for words in texts), encoding="utf-8")
        try:
            finished = subprocess.run(
                [*command, *map(str, files), "-l", "en", "-norm", "-ssOut"],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=seconds,
            )
        except subprocess.TimeoutExpired as error:
            raise MeteorUnavailable(
                f"Java was stopped after {seconds:.0f} s; shorten any very long texts"
            ) from error
        except OSError as error:
            raise MeteorUnavailable(f"{command[0]}: {error.strerror}; reinstall Java") from error
    if finished.returncode:
        cause = (finished.stderr.strip() or finished.stdout.strip()).partition("\n")[0]
        raise MeteorUnavailable(
            f"Java ended with status {finished.returncode} ({cause or 'no message':.200}); "
            "it needs a working Java runtime and 2 GB of memory"
        )
    # Among the counts stand the program's settings, and whatever the Java runtime has to say.
    return [line for line in finished.stdout.splitlines() if line[:1].isdigit()]


def _command() -> list[str]:
    package = find_spec("pycocoevalcap")
    folders = (package.submodule_search_locations if package else None) or ()
    jar = next((jar for path in folders for jar in Path(path).glob("meteor/meteor-1.5.jar")), None)
    if jar is None:
        raise MeteorUnavailable("its program is not installed; run `pip install pycocoevalcap`")
    java = shutil.which("java")
    if java is None:
        raise MeteorUnavailable("no `java` on the PATH; install a Java runtime such as OpenJDK")
    return [java, "-Xmx2G", "-Dfile.encoding=UTF-8", "-jar", str(jar)]
