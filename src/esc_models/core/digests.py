"""Telling whether a base still has the weights that an adapter was trained on."""

import hashlib
from collections.abc import Iterable, Mapping

from torch import Tensor

from esc_models.core.errors import InputError
from esc_models.core.format import Name

BACKBONE = "backbone"

Digests = Mapping[str, str]
"""Of a model's `BACKBONE`, and of any other that its config names, under that field's name."""


def weights_digest(weights: Iterable[Tensor], beneath: Iterable[str] = ()) -> str:
    """Of the values alone, and of the digests `beneath` an adapter's.

    Names, order and repeats do not count: they change when the same model is saved again.
    """
    distinct = {(weight.data_ptr(), weight.numel()): weight for weight in weights}
    arrays = (weight.detach().cpu().float().contiguous().numpy() for weight in distinct.values())
    each = {hashlib.sha256(array.data).hexdigest() for array in arrays}
    return hashlib.sha256(" ".join(sorted({*each, *beneath})).encode()).hexdigest()[:32]


def changed_base(adapter: str, base: Name) -> InputError:
    return InputError(
        f"{adapter} was trained on other weights than {base} has now; put that base back as it "
        "was, or train again into a new folder"
    )
