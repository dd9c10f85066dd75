"""An evaluation's output folder."""

import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from esc_models.core.outputs import OutputFolder, json_object

PREDICTIONS, REPORT, METRICS = "predictions.jsonl", "report.html", "metrics.json"

_GENERATOR = b'<meta name="generator" content="esc-models '


class EvaluationFolder(OutputFolder):
    kind, mark = "evaluation", METRICS
    private = PREDICTIONS, REPORT

    def recognise(self) -> Iterator[str]:
        if is_finished := {"signature", "settings"} <= json_object(self.path / METRICS).keys():
            yield METRICS
        with suppress(OSError):
            if _GENERATOR in (self.path / REPORT).read_bytes():
                yield REPORT
        with suppress(OSError, ValueError, TypeError), (self.path / PREDICTIONS).open("rb") as file:
            keys = [*json.loads(file.readline())]
            starts_as_ours = keys[:3] == ["id", "prediction", "reference"]
            if starts_as_ours and (is_finished or keys[-2:] == ["situation", "context"]):
                yield PREDICTIONS


@contextmanager
def evaluating_into(path: Path, data: str | None) -> Iterator[EvaluationFolder]:
    """Hold the folder, and refuse it now if the three files could not be written later."""
    with EvaluationFolder(path).held() as folder:
        folder.check_apart([data])
        folder.check_free([PREDICTIONS, REPORT, METRICS])
        yield folder
