"""Answer each conversation in a JSON Lines file.

A line in is {"messages": [...]}. It may have a "situation", and as the model allows a "strategy"
(a list is a set to choose from) or "concepts". A line out is the pipeline's dict.
"""

import argparse
import json

from esc_models.cli.options import (
    add_disclosure_argument,
    add_model_arguments,
    open_pipeline,
    positive,
)
from esc_models.core.errors import InputError
from esc_models.data.formats.records import read_records
from esc_models.data.requests import parse_request


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser)
    parser.add_argument("file", metavar="FILE", help="- for standard input")
    parser.add_argument("--batch_size", metavar="N", type=positive, default=8)
    add_disclosure_argument(parser)


def run(options: argparse.Namespace) -> None:
    records = list(read_records(options.file))
    if not records:
        raise InputError(f"{options.file}: no conversations in this file")
    requests = [(place, parse_request(record, place=place)) for place, record in records]
    support = open_pipeline(options)
    # Every line is checked before any is answered, so a mistake leaves no half of a result.
    for place, request in requests:
        try:
            support.model.check_strategy(request.strategy)
            support.processor.forced(request.concepts)
        except InputError as error:
            raise InputError(f"{place}: {error}") from error
    conversations = [record for _, record in records]
    for start in range(0, len(conversations), options.batch_size):
        batch = conversations[start : start + options.batch_size]
        for [reply] in support(
            batch, batch_size=len(batch), self_disclosure=options.self_disclosure
        ):
            print(json.dumps(reply), flush=True)
