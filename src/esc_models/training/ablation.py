"""A model and its ablations as runs in one folder, all with the same budget."""

import hashlib
import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.core.format import read_json, reading
from esc_models.core.outputs import OutputFolder, json_object
from esc_models.data.corpus import hold_out, open_corpus
from esc_models.evaluation.selection import select
from esc_models.training.folder import RunFolder
from esc_models.training.reading import read_recipe, recipe_settings
from esc_models.training.run import train

logger = logging.getLogger(__name__)

_SETTINGS = "ablation.json"


class _Folder(OutputFolder):
    """Each run and each evaluation within it keeps its own record, and its own lock."""

    kind, mark = "ablation", _SETTINGS

    def recognise(self) -> list[str]:
        is_ours = {"backbone", "data", "lora_rank"} <= json_object(self.path / _SETTINGS).keys()
        return [_SETTINGS] if is_ours else []


@dataclass(frozen=True)
class Run:
    """One system with one seed. Its `folder` holds the model, and that model's scores."""

    system: str
    seed: int
    folder: Path
    recipe: str
    shared_flags: Sequence[str]
    own_flags: Sequence[str]

    @property
    def model(self) -> Path:
        return self.folder / "model"

    @property
    def flags(self) -> list[str]:
        place = [f"--seed={self.seed}", f"--output_dir={self.model}"]
        return [*self.shared_flags, *self.own_flags, *place]

    def train(self) -> None:
        """From the start, from its last checkpoint, or not at all if it has finished."""
        if not RunFolder(self.model).is_finished:
            logger.info("Training %s with seed %d", self.system, self.seed)
            train(*read_recipe(self.recipe, self.flags))


class Ablation:
    """Whatever would fail after hours is checked here, before the first run."""

    def __init__(self, name: str, flags: Sequence[str], folder: Path) -> None:
        self._name, self._flags, self._folder = name, flags, folder
        self.recipe, self._args = read_recipe(name, [*flags, f"--output_dir={folder}"])
        if self.recipe.fine_tunes:
            raise InputError(
                f"{self.recipe.backbone}: a checkpoint's parts are fixed; start from a plain model"
            )
        if self._args.push_to_hub or self._args.resume_from_checkpoint or self._args.world_size > 1:
            raise InputError(
                "ablate runs in one process, resumes by itself and uploads nothing; leave out "
                "torchrun, --resume_from_checkpoint and --push_to_hub"
            )

    def runs(self, seeds: Sequence[int], only: Sequence[str]) -> list[Run]:
        """For each seed the full model and its ablations, or `only` those."""
        systems = {"full": [], **self.recipe.spec.ablations}
        if unknown := [name for name in only if name not in systems]:
            raise InputError(f"--only: no system {unknown[0]!r}; there are {', '.join(systems)}")
        wanted = {name: flags for name, flags in systems.items() if name in (only or systems)}
        if alike := [name for name, flags in wanted.items() if self._changes_nothing(flags)]:
            # Its row would say that the part makes no difference.
            lacking = f"{', '.join(alike)}: the full model lacks that part too under these settings"
            if len(alike) == len(wanted):
                raise InputError(lacking)
            logger.warning("Left out %s", lacking)
        runs = [
            Run(name, seed, self._folder / name / f"seed-{seed}", self._name, self._flags, flags)
            for seed in dict.fromkeys(seeds)
            for name, flags in wanted.items()
            if name not in alike
        ]
        for run in runs:
            read_recipe(run.recipe, run.flags)
        return runs

    def begin(self, split: str) -> None:
        """Claim the folder: runs with other settings would be no ablations of each other."""
        corpus = open_corpus(self.recipe.data, self.recipe.protocol, self.recipe.layout)
        select(corpus, self.recipe.protocol, split, limit=1)
        digest = hashlib.sha256(repr(hold_out(corpus)).encode()).hexdigest()
        settings = recipe_settings(self.recipe, self._args) | {"data": digest, "seed": None}
        with _Folder(self._folder).held(wait=True) as folder:
            folder.check_apart(self.recipe.inputs)
            if not any(self._folder.glob("*/seed-*/model/*")):
                folder.check_free([_SETTINGS])
                with folder.writing() as draft:
                    (draft / _SETTINGS).write_text(json.dumps(settings, indent=2), "utf-8")
        with reading(self._folder):
            earlier = read_json(self._folder, _SETTINGS, {})
        # A later release may know more settings.
        if changed := [n for n, value in settings.items() if earlier.get(n, value) != value]:
            raise InputError(
                f"{self._folder}: holds runs with another {changed[0]}; repeat the settings in its "
                f"{_SETTINGS}, or choose another --output_dir"
            )

    def _changes_nothing(self, flags: Sequence[str]) -> bool:
        ablated = [*self._flags, *flags, f"--output_dir={self._folder}"]
        return bool(flags) and read_recipe(self._name, ablated)[0] == self.recipe
