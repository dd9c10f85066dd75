"""A run's output folder: when to refuse it, where to resume, and how it becomes a checkpoint."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from esc_models.ectg.processing import ENCODER_TOKENIZER_FILE
from esc_models.errors import InputError
from esc_models.files import staged
from esc_models.knowledge.annotation import INDEX_FILE
from esc_models.knowledge.cause_pointer import POINTER_FILE
from esc_models.knowledge.emotion_adapter import ADAPTER_FILE
from esc_models.knowledge.transitions import GRAPH_FILE
from esc_models.pretrained.format import read_json, reading
from esc_models.training.resuming import is_whole

ADAPTER_FOLDER = "adapter"

_UNFINISHED = "unfinished_run.json"
_CONFIG = "config.json"
_OPTIONAL = INDEX_FILE, ADAPTER_FILE, GRAPH_FILE, POINTER_FILE, ENCODER_TOKENIZER_FILE


class RunFolder:
    """While a run is under way the folder holds its settings; `config.json` marks it finished."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)

    @property
    def is_finished(self) -> bool:
        return (self.path / _CONFIG).exists()

    def check_free(self, overwrite: bool, resume: bool) -> None:
        """Refuse to replace a finished run, or anything else that a run's files would."""
        if self.path.is_file():
            raise InputError(f"{self.path}: a file, where the output folder should be")
        taken = [_CONFIG]
        if not (self.path / _UNFINISHED).exists():
            taken += ["model.safetensors", "README.md", ADAPTER_FOLDER]
            taken += [] if resume else ["checkpoint-*"]
        found = [entry.name for pattern in taken for entry in self.path.glob(pattern)]
        if found and not overwrite:
            raise InputError(
                f"{self.path}: holds a finished run or other work ({found[0]}); choose another "
                "--output_dir, or pass --overwrite_output_dir to replace it"
            )

    def resume_point(
        self, settings: dict[str, Any], asked: str | None, overwrite: bool
    ) -> Path | None:
        """The checkpoint to go on from: the one asked for, or an unfinished twin's latest."""
        if asked and asked.lower() not in ("true", "latest"):
            if not is_whole(Path(asked)):
                raise InputError(f"{asked}: not a whole Trainer checkpoint, so not one to resume")
            return Path(asked)
        latest = next(filter(is_whole, reversed(self._checkpoints())), None)
        if asked and latest is None:
            raise InputError(f"{self.path}: no checkpoint to resume from")
        if asked or latest is None:
            return latest
        if not (self.path / _UNFINISHED).exists():
            return None
        with reading(self.path):
            earlier = read_json(self.path, _UNFINISHED, {})
        changed = [name for name, value in settings.items() if earlier.get(name) != value]
        if changed and not overwrite:
            raise InputError(
                f"{self.path}: holds an unfinished run with another {changed[0]}; pass "
                "--resume_from_checkpoint latest to go on anyway, or --overwrite_output_dir"
            )
        return None if changed else latest

    def begin(self, settings: dict[str, Any], resuming: bool) -> None:
        """A model that is here already stays until its successor is whole."""
        if not resuming:
            self.remove_checkpoints()
        with staged(self.path / _UNFINISHED) as draft:
            draft.write_text(json.dumps(settings, indent=2), "utf-8")

    @contextmanager
    def finishing(self) -> Iterator[Path]:
        """Give a scratch folder whose files then move in, `config.json` last."""
        with TemporaryDirectory(dir=self.path, prefix=".incomplete-") as scratch:
            yield Path(scratch)
            for stale in (_CONFIG, *_OPTIONAL):
                (self.path / stale).unlink(missing_ok=True)
            with suppress(FileNotFoundError):
                shutil.rmtree(self.path / ADAPTER_FOLDER)
            for entry in sorted(Path(scratch).iterdir(), key=lambda entry: entry.name == _CONFIG):
                entry.replace(self.path / entry.name)
        (self.path / _UNFINISHED).unlink()

    def remove_checkpoints(self) -> None:
        for checkpoint in self._checkpoints():
            shutil.rmtree(checkpoint)

    def _checkpoints(self) -> list[Path]:
        steps = {path.name.partition("-")[2]: path for path in self.path.glob("checkpoint-*")}
        return [steps[step] for step in sorted(filter(str.isdecimal, steps), key=int)]
