"""Replies in the shapes of OpenAI's responses."""

import json
import re
import secrets
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from esc_models.serving.safety.disclosure import NOTICE
from esc_models.serving.safety.rewriting import Reply

Json = dict[str, Any]


@dataclass(frozen=True)
class Completion:
    model: str
    replies: list[Reply]
    usage: dict[str, int]
    id: str = field(default_factory=lambda: f"chatcmpl-{secrets.token_hex(12)}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self) -> Json:
        choices = [
            {
                "index": index,
                "message": {"role": "assistant", "content": reply["generated_text"]}
                | _reasons(reply),
                **_ending(reply),
            }
            for index, reply in enumerate(self.replies)
        ]
        return self._framed("chat.completion", choices=choices, usage=self.usage)

    def events(self, with_usage: bool) -> Iterator[str]:
        """Server-sent events, a word in each."""
        chunks: list[Json] = [{"choices": [choice]} for choice in self._deltas()]
        if with_usage:
            chunks.append({"choices": [], "usage": self.usage})
        for chunk in chunks:
            yield f"data: {json.dumps(self._framed('chat.completion.chunk', **chunk))}\n\n"
        yield "data: [DONE]\n\n"

    def _deltas(self) -> Iterator[Json]:
        for index, reply in enumerate(self.replies):
            going_on = {"index": index, "finish_reason": None}
            yield going_on | {"delta": {"role": "assistant", "content": ""}}
            for word in re.findall(r"\s*\S+|\s+", reply["generated_text"]):
                yield going_on | {"delta": {"content": word}}
            yield going_on | {"delta": _reasons(reply), **_ending(reply)}

    def _framed(self, kind: str, **fields: Any) -> Json:
        return {
            "id": self.id,
            "object": kind,
            "created": self.created,
            "model": self.model,
        } | fields


def _ending(reply: Reply) -> Json:
    """The guard's own words are never cut."""
    return {"finish_reason": reply.get("finish_reason", "stop"), "logprobs": None}


def _reasons(reply: Reply) -> Json:
    rest = {key: v for key, v in reply.items() if key not in ("generated_text", "finish_reason")}
    return {"reasons": rest | {"notice": NOTICE}}


def error(status: int, message: str, param: str | None = None) -> Json:
    kind = "server_error" if status >= 500 else "invalid_request_error"
    code = {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}
