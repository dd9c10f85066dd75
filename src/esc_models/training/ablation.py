"""A model and its ablations as runs in one folder, all with the same budget."""

import json
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from esc_models.errors import InputError
from esc_models.files import staged
from esc_models.pretrained.format import read_json, reading
from esc_models.training.folder import RunFolder
from esc_models.training.reading import read_recipe, recipe_settings
from esc_models.training.run import train

logger = logging.getLogger(__name__)

WHOLE = "full"

_SETTINGS = "ablation.json"


@dataclass(frozen=True)
class Run:
    """One system with one seed. Its `folder` holds `model/` and that model's scores."""

    system: str
    seed: int
    folder: Path
    recipe: str
    flags: Sequence[str]

    @property
    def model(self) -> Path:
        return self.folder / "model"

    def train(self) -> None:
        """From the start, from its last checkpoint, or not at all if it has finished."""
        if not RunFolder(self.model).is_finished:
            logger.info("Training %s with seed %d", self.system, self.seed)
            train(*read_recipe(self.recipe, self.flags))


def plan_runs(
    recipe: str, flags: Sequence[str], folder: Path, seeds: Sequence[int], only: Sequence[str]
) -> list[Run]:
    """The runs, each checked before any is trained. `folder` is claimed for these settings."""
    whole, arguments = read_recipe(recipe, [*flags, f"--output_dir={folder}"])
    if whole.fine_tunes:
        raise InputError(f"{whole.backbone}: a checkpoint's parts are fixed; ablate a plain model")
    if arguments.push_to_hub or arguments.resume_from_checkpoint or arguments.world_size > 1:
        raise InputError(
            "ablate runs in one process, resumes by itself and uploads nothing; leave out "
            "torchrun, --resume_from_checkpoint and --push_to_hub"
        )
    systems = {WHOLE: [], **whole.ablations}
    if unknown := [name for name in only if name not in systems]:
        raise InputError(f"--only: no system {unknown[0]!r}; there are {', '.join(systems)}")
    runs = []
    for seed in dict.fromkeys(seeds):
        for system in [name for name in systems if name in (only or systems)]:
            place = folder / system / f"seed-{seed}"
            own = [*systems[system], f"--seed={seed}", f"--output_dir={place / 'model'}"]
            runs.append(Run(system, seed, place, recipe, [*flags, *own]))
            read_recipe(recipe, runs[-1].flags)
    _claim(folder, recipe_settings(whole, arguments) | {"seed": None})
    return runs


def _claim(folder: Path, settings: dict[str, object]) -> None:
    """Runs with other settings would be no ablations of each other."""
    if not any(folder.glob("*/seed-*/model/*")):
        with staged(folder / _SETTINGS) as draft:
            draft.write_text(json.dumps(settings, indent=2), "utf-8")
    with reading(folder):
        earlier = read_json(folder, _SETTINGS, {})
    if changed := [name for name, value in settings.items() if earlier.get(name, value) != value]:
        raise InputError(
            f"{folder}: holds runs with another {changed[0]} ({earlier[changed[0]]}); repeat "
            "their settings, or choose another --output_dir"
        )
