"""The marks with which a file says that a reply is not to be learned."""

import re
from collections.abc import Iterable, Mapping

# OpenAI's, Axolotl's and ms-swift's. On a record they stand for all its replies.
WEIGHTS = ("weight", "train", "training", "loss", "loss_scale")
# KTO's. On a record they judge its last reply.
VERDICTS = ("label", "kto_tag")
MARKS = (*WEIGHTS, *VERDICTS)

_OFF = re.compile(r"false|0+([.,]0*)?")
_YES_OR_NO = re.compile(r"|none|nan|true|false|[01]([.,]0*)?")


class Marks:
    """One file's. Where its `labels` are more than yes and no, a label of 0 is a class."""

    def __init__(self, labels: Iterable[object]) -> None:
        self._has_classes = not all(_YES_OR_NO.fullmatch(_plain(label)) for label in labels)

    def objection(self, fields: Mapping[str, object], keys: Iterable[str] = MARKS) -> str | None:
        """Why the reply with these fields is no target, if it is none."""
        for key in keys:
            if key in fields and _OFF.fullmatch(value := _plain(fields[key])):
                cause = f"a reply whose {key} is {value} is context, and not learned or scored"
                if key != "label" or value == "false":
                    return cause
                if not self._has_classes:
                    return f'{cause} (if that is the number of a class, rename "label")'
        return None


def _plain(value: object) -> str:
    return str(value).strip().lower()
