"""The check that two columns describe the same examples."""

from collections.abc import Sized

from esc_models.core.errors import InputError


def check_paired(**columns: Sized) -> None:
    for name, column in columns.items():
        if isinstance(column, str):
            raise InputError(f"{name}: expected a list with one item per example, found one text")
    sizes = {len(column) for column in columns.values()}
    found = " and ".join(f"{len(column):,} {name}" for name, column in columns.items())
    if len(sizes) > 1:
        raise InputError(f"{found}: each example needs one of each")
    if sizes == {0}:
        raise InputError(f"{found}: nothing to score")
