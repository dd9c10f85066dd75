"""What a team calls the columns and speakers of its own conversations."""

import re
import unicodedata
from dataclasses import dataclass, fields
from functools import lru_cache

from esc_models.core.errors import InputError
from esc_models.data.dialogue import SPEAKERS

# Each has a field of `Layout`, and a usual name.
COLUMNS = {
    "dialogue": "dialogue_id",
    "speaker": "speaker",
    "text": "text",
    "strategy": "strategy",
    "situation": "situation",
    "split": "split",
}
# The fields for a row that holds both speakers' texts. These have no usual names.
EXCHANGE = ("seeker", "supporter")
HIDDEN_ROWS = ("skip", "read")

TOOL_TRAFFIC = "a tool's call or result is left out"

_ROLES = {
    **SPEAKERS,
    **dict.fromkeys(("human", "client", "patient"), "seeker"),
    **dict.fromkeys(("gpt", "ai", "therapist", "counselor", "counsellor"), "supporter"),
    **dict.fromkeys(("system", "developer", "situation"), "system"),
    **dict.fromkeys(("tool", "function", "functioncall", "observation"), "tool"),
}


@dataclass
class Layout:
    """Names for what is not called by its usual one. Letter case and spacing do not matter.

    `seeker_role` and `supporter_role` may each list several, separated by commas.
    `seeker_column` and `supporter_column` are for rows that each hold a post and its reply.
    `sheet` picks one from an Excel workbook, and `hidden_rows` is one of `HIDDEN_ROWS`.
    """

    dialogue_column: str | None = None
    speaker_column: str | None = None
    text_column: str | None = None
    strategy_column: str | None = None
    situation_column: str | None = None
    split_column: str | None = None
    seeker_role: str | None = None
    supporter_role: str | None = None
    sheet: str | None = None
    hidden_rows: str | None = None
    seeker_column: str | None = None
    supporter_column: str | None = None


class SessionLayout(Layout):
    """That of one file among a folder's many, where a table without ids is one dialogue."""

    def __init__(self, layout: Layout) -> None:
        super().__init__(**{field.name: getattr(layout, field.name) for field in fields(Layout)})


@lru_cache(1024)
def name_key(name: str) -> str:
    """What "Dialogue ID", "dialogue-id" and "DialogueId" have in common."""
    return re.sub(r"[\s_.\ufeff\u200b-]", "", unicodedata.normalize("NFKC", name).casefold())


def given_columns(layout: Layout) -> dict[str, str]:
    """Those of `COLUMNS` and `EXCHANGE` that the layout names, with their names."""
    given = {p: name for p in (*COLUMNS, *EXCHANGE) if (name := getattr(layout, f"{p}_column"))}
    texts = given.keys() & {"speaker", "text", *EXCHANGE}
    if texts & {*EXCHANGE} and texts != {*EXCHANGE}:
        raise InputError(
            "--seeker_column and --supporter_column go together, "
            "in place of --speaker_column and --text_column"
        )
    parts: dict[str, str] = {}
    for part, name in given.items():
        if (other := parts.setdefault(name_key(name), part)) != part:
            raise InputError(f"--{other}_column and --{part}_column both name {name!r:.60}")
    return given


class Roles:
    """The usual names of the roles, and a layout's, which win over them."""

    def __init__(self, layout: Layout) -> None:
        own: dict[str, str] = {}
        for role in ("seeker", "supporter"):
            for name in (getattr(layout, f"{role}_role") or "").split(","):
                if name.strip() and own.setdefault(name_key(name), role) != role:
                    raise InputError(f"--seeker_role and --supporter_role both name {name!r:.60}")
        self._roles: dict[str, str] = {**_ROLES, **own}

    def __contains__(self, name: str) -> bool:
        return name_key(name) in self._roles

    def parse(self, name: str, place: str) -> str:
        """One of seeker, supporter, system and tool."""
        if name not in self:
            raise InputError(
                f"{place}: unknown role {name!r:.60}; "
                "say who that is with --seeker_role or --supporter_role"
            )
        return self._roles[name_key(name)]
