"""From a recipe's name or file, and flags, to a `Recipe` and the Trainer's arguments."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import torch
import yaml
from transformers import HfArgumentParser, Seq2SeqTrainingArguments
from transformers.hf_argparser import string_to_bool

from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import is_checkpoint
from esc_models.core.hardware import best_device, has_bfloat16
from esc_models.core.spec import specs
from esc_models.data.formats.layout import Layout
from esc_models.data.formats.records import read_text
from esc_models.training.arguments import SCORES, best_metric, check_for_recipe
from esc_models.training.recipe import Recipe
from esc_models.training.tiny import TINY

# They change nothing that is learned, so a resumed run may have others.
_INCIDENTAL = (
    "output_dir",
    "run_name",
    "resume_from_checkpoint",
    "local_rank",
    "name",
    "inherited",
    "spec",
    "layout",
    "data_license",
    "hub_model_id",
    "hub_private_repo",
    "hub_revision",
    "hub_token",
)


class _Parser(HfArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise ValueError(message)


def read_recipe(name: str, flags: Sequence[str]) -> tuple[Any, Seq2SeqTrainingArguments]:
    """A packaged recipe or a YAML file, with `flags` taking the place of its values."""
    settings = _read_settings(name)
    if any(flag.startswith(("--save_", "--save-")) for flag in flags):
        settings["keep_checkpoints"] = True
    models = {spec.name: spec for spec in specs()}
    model = str(settings.pop("model", next(iter(models)))).strip().lower()
    if model not in models:
        raise InputError(f"{name}: model must be {' or '.join(models)}, not {model!r:.60}")
    stated = _names([*_as_flags(settings), *flags])
    asked = _names(flags) if name in _packaged() else stated
    if name == f"{model}-finetune" and not {"backbone", "data"} <= {*asked}:
        raise InputError(f"{name}: needs both --backbone CHECKPOINT and --data PATH")
    parser = _Parser((models[model].recipe, Layout, Seq2SeqTrainingArguments), allow_abbrev=False)
    try:
        settings = _hardware_defaults([*_as_flags(settings), *flags]) | settings
        recipe, layout, arguments, unknown = parser.parse_args_into_dataclasses(
            [*_as_flags(settings), *flags], return_remaining_strings=True, look_for_args_file=False
        )
        recipe.spec, recipe.layout = models[model], layout
        if unknown:
            raise ValueError(f"{unknown[0]} is no recipe field or training argument")
        if not any(flag.startswith("--greater") for flag in flags):
            arguments.greater_is_better = SCORES.get(best_metric(arguments))
        is_named = "backbone" in asked and recipe.backbone != TINY
        if is_named and is_checkpoint(recipe.backbone, recipe.spec.model.config_class):
            recipe.inherit(stated, asked)
        check_for_recipe(arguments, recipe.loss_scores)
    except (ValueError, TypeError) as error:
        raise InputError(f"{name}: {error}") from error
    recipe.name = Path(name).name
    return recipe, arguments


def recipe_settings(recipe: Recipe, args: Seq2SeqTrainingArguments) -> dict[str, Any]:
    """All that two runs must share to be the same run, as JSON would give it back."""
    given = vars(recipe.layout) | vars(recipe) | args.to_dict()
    settings = {name: value for name, value in given.items() if name not in _INCIDENTAL}
    return json.loads(json.dumps(settings, default=str))


def _names(flags: Iterable[str]) -> list[str]:
    """The fields that `flags` set, in any of the parser's spellings."""
    names = (flag[2:].partition("=")[0] for flag in flags if flag.startswith("--"))
    return list(dict.fromkeys(name.replace("-", "_").removeprefix("no_") for name in names))


def _packaged() -> dict[str, Path]:
    return dict(sorted((path.stem, path) for spec in specs() for path in spec.recipes))


def _read_settings(name: str) -> dict[str, Any]:
    packaged = _packaged()
    if name not in packaged and not Path(name).is_file():
        raise InputError(f"{name}: no such file or recipe; the recipes are {', '.join(packaged)}")
    try:
        settings = yaml.safe_load(read_text(packaged.get(name, name)))
    except yaml.YAMLError as error:
        raise InputError(f"{name}: not valid YAML: {error}") from error
    if not isinstance(settings, dict):
        raise InputError(f"{name}: expected lines of `field: value`")
    return settings


def _hardware_defaults(flags: Sequence[str]) -> dict[str, Any]:
    """The best device, and bf16 where that is faster than float32, unless `flags` say otherwise."""
    parser = _Parser(allow_abbrev=False, add_help=False)
    for spellings in (("--use_cpu", "--use-cpu"), ("--fp16",)):
        parser.add_argument(*spellings, type=string_to_bool, nargs="?", const=True)
    asked = parser.parse_known_args(flags)[0]
    device = torch.device("cpu") if asked.use_cpu else best_device()
    if device.index:
        raise ValueError(
            f"the Trainer takes the first GPU; choose with CUDA_VISIBLE_DEVICES={device.index}"
        )
    on_cpu, in_bfloat16 = device.type == "cpu", has_bfloat16(device) and not asked.fp16
    return {"use_cpu": on_cpu, "bf16": in_bfloat16, "dataloader_pin_memory": not on_cpu}


def _as_flags(settings: dict[str, Any]) -> list[str]:
    """Spell YAML as flags, so that both get the same conversions and checks."""
    flags = []
    for name, value in settings.items():
        if isinstance(value, list):
            flags += [f"--{name}", *map(str, value)]
        elif isinstance(value, dict):
            flags.append(f"--{name}={json.dumps(value)}")
        elif value is not None:
            # YAML reads the Trainer's strategy `no` as false, and a switch takes "no" as well.
            flags.append(f"--{name}={'no' if value is False else value}")
    return flags
