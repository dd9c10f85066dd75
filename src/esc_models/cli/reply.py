"""Answer each conversation in a JSON Lines file.

A line in is {"messages": [...], "situation": ..., "strategy": ...}, the last two optional; a list
of strategies is a set to choose from. A line out is the pipeline's dict.
"""

import argparse
import json
from typing import Any

from esc_models.cli.options import add_model_arguments, open_pipeline, positive
from esc_models.data.records import read_records
from esc_models.data.requests import parse_request
from esc_models.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("file", metavar="FILE", help="- for standard input")
    parser.add_argument("--batch_size", metavar="N", type=positive, default=8)


def run(options: argparse.Namespace) -> None:
    records = list(read_records(options.file))
    if not records:
        raise InputError(f"{options.file}: no conversations in this file")
    for place, record in records:
        parse_request(record, place=place)
    support = open_pipeline(options)
    if (support.model.generation_config.num_return_sequences or 1) > 1:
        raise InputError("each line gets one reply; set num_return_sequences to 1")
    # Every line is checked before any is answered, so a mistake leaves no half of a result.
    conversations = [_checked(record, place, support.model) for place, record in records]
    for start in range(0, len(conversations), options.batch_size):
        batch = conversations[start : start + options.batch_size]
        for [reply] in support(batch, batch_size=len(batch)):
            print(json.dumps(reply), flush=True)


def _checked(record: dict[str, Any], place: str, model: Any) -> dict[str, Any]:
    strategy = record.get("strategy")
    if isinstance(strategy, list):
        strategy = set(map(str, strategy))
    try:
        model.check_strategy(None if strategy == "" else strategy)
    except InputError as error:
        raise InputError(f"{place}: {error}") from error
    return record | {"strategy": strategy}
