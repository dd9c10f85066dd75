"""A backbone's chat template as token ids, between which a conversation's own text goes.

The template is never given anyone's text, so no text can pass for a role or an instruction to it.
"""

import re
from dataclasses import dataclass
from typing import Self

from jinja2 import TemplateError
from tokenizers import AddedToken
from transformers import PreTrainedTokenizerBase

from esc_models.core.errors import InputError
from esc_models.core.tokenizer import text_ids

_MARKS = _SYSTEM, _FIRST, _REPLY, _SECOND = "<0system>", "<1first>", "<2reply>", "<3second>"
# Some templates tell the date, and a model's replies must not change with it.
_FIXED_DATE = "{% macro strftime_now(format) %}1 January 2025{% endmacro %}"
_SETTINGS = {"tokenize": False, "add_generation_prompt": True, "enable_thinking": False}


@dataclass(frozen=True)
class ChatTemplate:
    """A conversation is `start` seeker `cue` reply `end` `resume` seeker `cue`, and so on.

    Args:
        start: It holds the system prompt.
        cue: The generation prompt. Earlier replies keep theirs, so that a prompt only grows.
        end: Its last token stops generation.
    """

    start: list[int]
    cue: list[int]
    end: list[int]
    resume: list[int]

    @classmethod
    def of(cls, tokenizer: PreTrainedTokenizerBase, system_prompt: str = "") -> Self:
        """It also makes the template's tokens special ones, which text cannot spell."""
        if not tokenizer.chat_template:
            raise InputError("this backbone has no chat template; take an instruction-tuned model")
        before, after, _, between, cue = pieces = _pieces(tokenizer)
        added = tokenizer.added_tokens_decoder.values()
        if plain := [t for t in added if not t.special and _is_markup(t.content, pieces)]:
            marked = [AddedToken(t.content, lstrip=t.lstrip, rstrip=t.rstrip) for t in plain]
            tokenizer.add_tokens(marked, special_tokens=True)

        def ids(markup: str) -> list[int]:
            return tokenizer.encode(markup, add_special_tokens=False, split_special_tokens=False)

        special = {n for n, token in tokenizer.added_tokens_decoder.items() if token.special}
        closing = ids(between)
        stop = next((place + 1 for place, token in enumerate(closing) if token in special), None)
        if stop is None:
            raise InputError("this backbone's chat template ends a reply with no special token")
        start = ids(before) + text_ids(tokenizer, [system_prompt])[0] + ids(after)
        return cls(start, ids(cue), closing[:stop], closing[stop:])


def _pieces(tokenizer: PreTrainedTokenizerBase) -> list[str]:
    """The template's own text around a system prompt and three turns."""
    later = [("assistant", _REPLY), ("user", _SECOND)]
    template = _FIXED_DATE + tokenizer.get_chat_template()
    cause = "it leaves out or reorders messages"
    # Some templates refuse a system message, or move it to the newest turn.
    for first in ([("system", _SYSTEM), ("user", _FIRST)], [("user", f"{_SYSTEM}\n\n{_FIRST}")]):
        messages = [{"role": role, "content": content} for role, content in first + later]
        try:
            text = tokenizer.apply_chat_template(messages, chat_template=template, **_SETTINGS)
        except TemplateError as error:
            cause = str(error)
            continue
        parts = re.split(f"({'|'.join(_MARKS)})", text)
        if tuple(parts[1::2]) == _MARKS:
            return parts[::2]
    raise InputError(f"this backbone's chat template cannot hold a conversation: {cause}")


def _is_markup(token: str, pieces: list[str]) -> bool:
    return bool(token.strip()) and any(token in piece for piece in pieces)
