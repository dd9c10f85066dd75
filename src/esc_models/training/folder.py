"""A run's output folder: when to refuse it, where to resume, and how it becomes a checkpoint."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from esc_models.core.adapter import PEFT_SETTINGS_FILE, SETTINGS_FILE, WEIGHTS_FILE, with_bases
from esc_models.core.errors import InputError
from esc_models.core.files import staged
from esc_models.core.format import SHIM, read_json, reading
from esc_models.core.outputs import OutputFolder, json_object
from esc_models.core.spec import specs, stored_spec
from esc_models.training.resuming import is_whole

ADAPTER_FOLDER = "adapter"
CARD = "README.md"

_UNFINISHED = "unfinished_run.json"
_CONFIG, _STATE = "config.json", "trainer_state.json"
# An adapter's are among them: left beside a whole model, it would be opened in that one's place.
_MODEL_FILES = (
    *(_CONFIG, "model.safetensors", SETTINGS_FILE, PEFT_SETTINGS_FILE, WEIGHTS_FILE, CARD),
    *("generation_config.json", "processor_config.json", "tokenizer.json", "tokenizer_config.json"),
    f"{SHIM}.py",
)
_TRAINER_FILES = (
    _STATE,
    "training_args.bin",
    "optimizer.pt",
    "scheduler.pt",
    "scaler.pt",
    "rng_state.pth",
)


class RunFolder(OutputFolder):
    """While a run is under way the folder holds its settings; `config.json` marks it finished."""

    kind, mark = "run", _CONFIG

    def check_usable(self, inputs: Iterable[str | None], overwrite: bool, resume: bool) -> None:
        """Refuse to touch an input or another's file, and unless asked an earlier run's."""
        self.check_apart(path for name in inputs if name for path in with_bases(name))
        taken = [name for name in self.own if name == _CONFIG]
        if _UNFINISHED not in self.own:
            taken += [name for name in self.own if not (resume and _step(name))]
        if taken and not overwrite:
            raise InputError(
                f"{self.path}: holds a finished run or other work ({taken[0]}); choose another "
                "--output_dir, or pass --overwrite_output_dir to replace it"
            )
        self.check_free([_UNFINISHED, *_model_files(), *_within(ADAPTER_FOLDER, _model_files())])
        for step in self._steps():
            self.check_free(_within(f"checkpoint-{step}", _model_files(*_TRAINER_FILES)))

    def resume_point(
        self, settings: dict[str, Any], asked: str | None, overwrite: bool
    ) -> Path | None:
        """The checkpoint to go on from: the one asked for, or an unfinished twin's latest."""
        if asked and asked.lower() not in ("true", "latest"):
            if not is_whole(Path(asked)):
                raise InputError(f"{asked}: not a whole Trainer checkpoint, so not one to resume")
            return Path(asked)
        checkpoints = (self.path / f"checkpoint-{step}" for step in reversed(self._steps()))
        latest = next(filter(is_whole, checkpoints), None)
        if asked and latest is None:
            raise InputError(f"{self.path}: no checkpoint to resume from")
        if asked or latest is None:
            return latest
        if not (self.path / _UNFINISHED).exists():
            return None
        with reading(self.path):
            earlier = read_json(self.path, _UNFINISHED, {})
        # A later release may know more settings.
        changed = [name for name, value in settings.items() if earlier.get(name, value) != value]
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
        self.check_free([_UNFINISHED])
        self.claim([_UNFINISHED])
        with staged(self.path / _UNFINISHED) as draft:
            draft.write_text(json.dumps(settings, indent=2), "utf-8")

    @contextmanager
    def finishing(self) -> Iterator[Path]:
        """Give a draft folder, whose files then take the earlier model's place."""
        earlier = [name for name in self.own if name != _UNFINISHED and not _step(name)]
        with self.writing(replaced=earlier) as draft:
            yield draft
        self.remove([_UNFINISHED])

    def claim_checkpoint(self, step: int, processes: int) -> None:
        names = _within(f"checkpoint-{step}", _model_files(*_TRAINER_FILES))
        self.check_free(names)
        # Unchecked, since the other processes may have written theirs by now.
        states = (f"checkpoint-{step}/rng_state_{rank}.pth" for rank in range(processes))
        self.claim([*names, *states])

    def rotate(self, step: int, best: str | None, limit: int) -> None:
        """Keep `limit` checkpoints, and in any case that of `step` and the folder `best`."""
        needed = {step, _step(Path(best or "").name) or step}
        states = [n for n in self.own if n.endswith(_STATE) and (self.path / n).exists()]
        # Later steps than this one are from an attempt that the run went back on.
        others = sorted({*filter(None, map(_step, states))} - needed, key=lambda n: (n > step, -n))
        self.remove_checkpoints(but=[*needed, *others][: max(limit, len(needed))])

    def remove_checkpoints(self, but: Collection[int] = ()) -> None:
        self.remove([name for name in self.own if _step(name) not in (None, *but)])

    def recognise(self) -> Iterator[str]:
        is_unfinished = {"data", "backbone"} <= json_object(self.path / _UNFINISHED).keys()
        if is_unfinished:
            yield _UNFINISHED
        is_adapter = any((self.path / n).exists() for n in (SETTINGS_FILE, PEFT_SETTINGS_FILE))
        if _is_our_model(self.path) and not is_adapter:
            has_our_card = _says(self.path / CARD, "esc-models")
            yield from (name for name in _model_files() if name != CARD or has_our_card)
            if _is_our_model(self.path / ADAPTER_FOLDER):
                yield from _within(ADAPTER_FOLDER, _model_files())
        for step in self._steps():
            folder = self.path / f"checkpoint-{step}"
            if state := json_object(folder / _STATE):
                is_ours = state.get("global_step") == step and _is_our_model(folder)
            else:  # cut short, perhaps after the first file
                has_begun = (folder / f"{SHIM}.py").exists() or _says(folder / CARD, "peft")
                is_ours = is_unfinished and has_begun
            if is_ours:
                states = (path.name for path in folder.glob("rng_state_*.pth"))
                yield from _within(folder.name, [*_model_files(*_TRAINER_FILES), *states])

    def _steps(self) -> list[int]:
        """Of anyone's `checkpoint-N` here, in order."""
        return sorted(filter(None, (_step(path.name) for path in self.path.glob("checkpoint-*"))))


def _model_files(*more: str) -> list[str]:
    """Any model's, since one may take another's place."""
    return [*_MODEL_FILES, *sorted({name for s in specs() for name in s.processor.files}), *more]


def _step(name: str) -> int | None:
    """Of the Trainer's checkpoint that `name` is, or lies in."""
    found = re.fullmatch(r"checkpoint-([1-9][0-9]*)", name.partition("/")[0])
    return int(found[1]) if found else None


def _within(folder: str, names: Iterable[str]) -> list[str]:
    return [f"{folder}/{name}" for name in names]


def _is_our_model(folder: Path) -> bool:
    return stored_spec(json_object(folder / _CONFIG)) is not None


def _says(file: Path, word: str) -> bool:
    with suppress(OSError):
        return word.encode() in file.read_bytes()
    return False
