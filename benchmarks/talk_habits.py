"""In a file of `esc-models converse`: repeated openings, unfinished replies, and fixed words."""

import argparse
import re
from collections import Counter
from itertools import pairwise

from habits import words_of
from shares import HEADER, row

from esc_models.data.formats.records import read_records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file")
    talks = [talk["messages"][1::2] for _, talk in read_records(parser.parse_args().file)]
    replies = [reply for talk in talks for reply in talk]
    openings = [[words_of(reply["content"])[:2] for reply in talk] for talk in talks]
    repeats = [before == after for talk in openings for before, after in pairwise(talk)]
    unfinished = [not re.search(r"[.!?]\W{0,2}$", reply["content"]) for reply in replies]
    reasons = [reply["stand_in"] for reply in replies]
    print(HEADER)
    print(row("Opens with the two words of the reply before", repeats))
    print(row("Ends in mid-sentence", unfinished))
    print(row("Replaced by the reply check", [reason == "check" for reason in reasons]))
    print(row("Answered by the guard", [reason not in (None, "check") for reason in reasons]))
    print(dict(Counter(reply["stand_in"] or reply["strategy"] for reply in replies).most_common()))


if __name__ == "__main__":
    main()
