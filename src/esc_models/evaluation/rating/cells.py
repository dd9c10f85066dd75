"""Conversations and replies as cells that a spreadsheet can only take for text.

Every line opens with who speaks, so no cell opens with a formula's sign or reads as a number or a
date. Guarding only the replies that need it would mark the system that writes them.
"""

import re
from collections.abc import Iterable

from esc_models.evaluation.rating.key import Entry

# Excel's limit is 32,767 UTF-16 units.
MAX_CELL_UNITS = 32_000

_CUT = "[cut]"
_FORBIDDEN = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# A CSV opened with another separator starts a cell after that one. And Excel reads "_x0041_" as
# the escape of a character. A space of no width disarms both.
_HAZARD = re.compile(r"""[,;|](?=[ "']*[=+@-])|_(?=x[0-9A-Fa-f]{4}_)""")


def reply_cells(entry: Entry) -> list[str]:
    """A row without a reply has its question there."""
    if not entry.replies:
        return [f"Which conversation do you prefer: {', '.join(entry.letters)} or tie?"]
    return list(map(reply_cell, entry.replies))


def reply_cell(reply: str) -> str:
    line = _line("Supporter", reply)
    start = _decode(_encode(line)[: 2 * MAX_CELL_UNITS])
    return line if start == line else f"{start} {_CUT}"


def conversation_cell(situation: str, messages: Iterable[tuple[str, str]]) -> str:
    """`messages` are speakers with their texts. Too long a conversation loses its beginning."""
    told = [("situation", situation)] if situation else []
    text = "\n".join(_line(who.capitalize(), said) for who, said in [*told, *messages])
    end = _decode(_encode(text)[-2 * MAX_CELL_UNITS :])
    return text if end == text else f"{_CUT} {end}"


def _line(speaker: str, text: str) -> str:
    plain = " ".join(_FORBIDDEN.sub(" ", text).split()) or "(nothing)"
    return f"{speaker}: " + _HAZARD.sub("\\g<0>\u200b", plain)


def _encode(text: str) -> bytes:
    return text.encode("utf-16-le")


def _decode(units: bytes) -> str:
    return units.decode("utf-16-le", errors="ignore")  # a cut may halve an emoji
