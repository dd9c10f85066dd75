"""The marks with which a file says that a reply is not to be learned."""

import re
from collections.abc import Mapping

_FALSE = re.compile("false", re.IGNORECASE)
_OFF = re.compile(r"false|0+([.,]0*)?", re.IGNORECASE)

# OpenAI's, Axolotl's and ms-swift's.
MESSAGE_MARKS = {"weight": _OFF, "train": _FALSE, "loss": _FALSE}
# KTO's, which judge an example's last reply. A label of 0 may be any class.
EXAMPLE_MARKS = {"label": _FALSE, "kto_tag": _FALSE}


def objection(fields: Mapping[str, object], marks: Mapping[str, re.Pattern[str]]) -> str | None:
    """Why the reply with these fields is no target, if it is none."""
    for key, against in marks.items():
        if key in fields and against.fullmatch(value := str(fields[key]).strip()):
            return f"a reply whose {key} is {value.lower()} is context, and not learned or scored"
    return None
