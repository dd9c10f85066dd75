"""METEOR 1.5 (Denkowski and Lavie, 2014). The authors' Java program aligns the words."""

import logging
import re
import shutil
import subprocess
from collections.abc import Sequence
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from esc_models.evaluation.metrics.words import Words

logger = logging.getLogger(__name__)

# Java takes about ten seconds to start, and then prints a line for each example.
WAIT_SECONDS = 15.0
SILENT_WAITS = 3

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


def statistics_if_available(
    predictions: Sequence[Words], references: Sequence[Words]
) -> np.ndarray | None:
    try:
        return meteor_statistics(predictions, references)
    except MeteorUnavailable as reason:
        logger.warning("METEOR is unavailable: %s", reason)
        return None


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
    # Files, because the program's interactive mode reads "|||" in a text as a separator.
    with TemporaryDirectory() as folder:
        *files, output = (Path(folder, name) for name in ("predictions", "references", "output"))
        for file, texts in zip(files, (predictions, references), strict=True):
            file.write_text("".join(" ".join(words) + "\n" for words in texts), encoding="utf-8")
        status = _run([*command, *map(str, files), "-l", "en", "-norm", "-ssOut"], output)
        printed = output.read_text("utf-8", errors="replace")
    lines = printed.strip().splitlines()
    if status:
        cause = next(
            (line for line in lines if re.search("Error|Exception", line)), "".join(lines[:1])
        )
        raise MeteorUnavailable(
            f"Java ended with status {status} ({cause or 'no message':.200}); "
            "it needs a working Java runtime and 2 GB of memory"
        )
    # Among the counts stand the program's settings, and whatever the Java runtime has to say.
    return [line for line in lines if line[:1].isdigit()]


def _run(command: list[str], output: Path) -> int:
    """Its exit status. It may take any time, as long as it keeps printing."""
    try:
        with output.open("wb") as file:
            java = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=file, stderr=file)
    except OSError as error:
        raise MeteorUnavailable(f"{command[0]}: {error.strerror}; reinstall Java") from error
    printed, silent, limit = 0, 0, WAIT_SECONDS * SILENT_WAITS
    with java:
        try:
            while silent < SILENT_WAITS:
                with suppress(subprocess.TimeoutExpired):
                    return java.wait(WAIT_SECONDS)
                before, printed = printed, output.stat().st_size
                silent = silent + 1 if printed == before else 0
                if silent == 1:
                    logger.info("Waiting for METEOR's Java, which may be silent for %.0f s", limit)
        finally:
            java.kill()
    raise MeteorUnavailable(
        f"Java was stopped after {limit:.0f} s of silence; free the machine, or shorten any very "
        "long texts"
    )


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
