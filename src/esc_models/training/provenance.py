"""Whose data a run learned from, and which licences so bind its model."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from os.path import exists
from pathlib import Path

from huggingface_hub import ModelCard, ModelCardData
from yaml import YAMLError

from esc_models.core.format import Name, find_file
from esc_models.data.corpora.esconv import ESCONV_TRAIN
from esc_models.data.corpora.hub import ESCONV_REPOSITORY, hub_name
from esc_models.data.corpora.sample import EMPATHETIC_SAMPLE, SAMPLE
from esc_models.data.dialogue import Dialogue
from esc_models.data.splits import fingerprint
from esc_models.training.recipe import Recipe

_PERMISSIVE = {"apache-2.0", "mit", "cc0-1.0"}


@dataclass(frozen=True)
class Source:
    """A corpus or a base model. `citation` is BibTeX, and `corpora` are what a model learned."""

    name: str
    licenses: tuple[str, ...] = ()
    hub_name: str | None = None
    citation: str = ""
    corpora: tuple["Source", ...] = ()


_ESCONV = Source(
    "ESConv",
    ("cc-by-nc-4.0",),
    ESCONV_REPOSITORY,
    """\
@inproceedings{liu2021esconv,
  title = {Towards Emotional Support Dialog Systems},
  author = {Liu, Siyang and others}, booktitle = {ACL}, year = {2021}
}""",
)
_EMPATHETIC = Source(
    "EmpatheticDialogues",
    ("cc-by-nc-4.0",),
    "facebook/empathetic_dialogues",
    """\
@inproceedings{rashkin2019empathetic,
  title = {Towards Empathetic Open-domain Conversation Models: A New Benchmark and Dataset},
  author = {Rashkin, Hannah and others}, booktitle = {ACL}, year = {2019}
}""",
)
# By the fingerprint of the training split.
_KNOWN = {ESCONV_TRAIN: _ESCONV, "18d2d00ba5cbb82d": _EMPATHETIC}


def data_source(recipe: Recipe, learned: Sequence[Dialogue]) -> Source:
    if known := _KNOWN.get(fingerprint(learned)):
        return known
    if recipe.data is None:
        return _ESCONV
    if recipe.data in (SAMPLE, EMPATHETIC_SAMPLE):
        return Source(public_name(recipe.data), ("apache-2.0",))
    licenses = (recipe.data_license,) if recipe.data_license else ()
    on_hub = hub_name(recipe.data)
    return Source(on_hub or public_name(recipe.data), licenses, on_hub)


def base_source(backbone: Name) -> Source:
    """A base model, with the licences that its own card states, and for ours the corpora."""
    card = ModelCardData()
    with suppress(OSError, ValueError, YAMLError):  # an unread card is no reason to lose a run
        if file := find_file(backbone, "README.md", {}):
            card = ModelCard.load(file, ignore_metadata_errors=True).data
    known = {corpus.hub_name: corpus for corpus in _KNOWN.values()}
    names = _listed(card.datasets) if "esc-models" in _listed(card.tags) else ()
    corpora = tuple(known.get(name) or Source(name, hub_name=name) for name in names)
    name = str(backbone)
    on_hub = name if re.fullmatch(r"[\w.-]+/[\w.-]+", name) and not exists(name) else None
    return Source(public_name(name), _listed(card.license), on_hub, corpora=corpora)


def model_licenses(data: Source, base: Source, others: Sequence[str] = ()) -> list[str]:
    """Every licence that restricts the model; "unknown" stands for a part that states none."""
    stated = dict.fromkeys(name for part in (base, data) for name in part.licenses or ["unknown"])
    stated |= dict.fromkeys(others)
    return [name for name in stated if name not in _PERMISSIVE] or list(stated)


def public_name(name: str) -> str:
    """A card is published, so it names a file without saying where it lay."""
    if name in (SAMPLE, EMPATHETIC_SAMPLE):
        return "the bundled model-written sample"
    return Path(name).resolve().name if exists(name) or Path(name).is_absolute() else name


def _listed(field: str | list[str] | None) -> tuple[str, ...]:
    return (field,) if isinstance(field, str) else tuple(map(str, field or ()))
