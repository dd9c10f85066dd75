"""What systems are called: the NAME of a NAME=PATH argument, or a name made from the path."""

import os
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path

from esc_models.core.errors import InputError
from esc_models.data.dialogue import parse_text


def split_argument(argument: str) -> tuple[str, str]:
    """The name, which may be empty, and the path. Either may hold an equals sign."""
    signs = [place for place, character in enumerate(argument) if character == "="]
    name, path = "", argument
    if signs and not os.path.exists(argument):
        # Shells leave the tilde in plain-bart=~/runs as it is.
        paths = {sign: os.path.expanduser(argument[sign + 1 :]) for sign in signs}
        sign = next((sign for sign in signs if os.path.exists(paths[sign])), signs[0])
        name, path = parse_text(argument[:sign], "a system's name"), paths[sign]
        if path not in ("", "-") and not os.path.exists(path):
            raise InputError(f"{argument}: no such file or folder, and no {path} either")
    if not path:
        raise InputError(f"{argument!r}: expected PATH or NAME=PATH")
    return name, path


def name_paths(paths: Sequence[str]) -> list[str]:
    """Each path's last part, or where those are alike, the parts in which the paths differ."""
    wholes = [_parts(path) for path in paths]
    names = []
    for parts in wholes:
        alike = [other for other in wholes if other[-1] == parts[-1]]
        start, end = _shared(alike), _shared([other[::-1] for other in alike])
        names.append(parse_text("/".join(parts[start:-end] or parts[-1:]), "a path") or "system")
    return names


def unused_name(name: str, taken: set[str]) -> str:
    candidates = (name, *(f"{name} ({number})" for number in range(2, len(taken) + 2)))
    return next(candidate for candidate in candidates if candidate not in taken)


def _shared(paths: Sequence[list[str]]) -> int:
    """How many parts they all start with."""
    return len(list(takewhile(lambda parts: len(set(parts)) == 1, zip(*paths, strict=False))))


def _parts(path: str) -> list[str]:
    if path == "-":
        return ["stdin"]
    whole = Path(os.path.abspath(path))
    if whole.name == "predictions.jsonl":
        whole = whole.parent
    return [*whole.parent.parts, whole.name if os.path.isdir(whole) else whole.stem]
