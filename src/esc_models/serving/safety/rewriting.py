"""Have the model write again for as long as its reply fails the check."""

import zlib
from collections.abc import Callable
from typing import Any

from esc_models.data.requests import Request
from esc_models.serving.drawing import SeededDraw, drawing

Reply = dict[str, Any]
Write = Callable[[list[Request], dict[str, Any]], list[Reply]]

REWRITES = 2

_LIKELIEST, _TEMPERATURE = 8, 0.6


def write_checked(
    write: Write,
    requests: list[Request],
    count: int,
    options: dict[str, Any],
    fails: Callable[[Reply, Request], bool],
    rewrites: int,
) -> list[list[Reply | None]]:
    """`count` replies for each request, with None for one that failed the check every time."""
    replies = write(requests, options) if requests else []
    failed = list(range(len(replies)))
    for attempt in range(rewrites + 1):
        failed = [n for n in failed if fails(replies[n], requests[n // count])]
        if not failed or attempt == rewrites:
            break
        rejected = (f"{attempt} {n % count} {replies[n]['generated_text']}" for n in failed)
        seeds = [zlib.crc32(text.encode()) for text in rejected]
        drawn = drawing(options, SeededDraw(seeds, _TEMPERATURE, _LIKELIEST))
        again = write([requests[n // count] for n in failed], drawn)
        for n, reply in zip(failed, again, strict=True):
            replies[n] = reply
    kept = [None if n in failed else reply for n, reply in enumerate(replies)]
    return [kept[start : start + count] for start in range(0, len(kept), count)]
