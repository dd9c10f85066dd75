"""Write the digests by which `data/corpora/public.py` knows the dialogues that may be cached."""

import argparse
from pathlib import Path

from esc_models.data.corpora.public import DIGESTS_FILE, dialogue_digest
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES, SAMPLE_EMPATHETIC
from esc_models.data.corpus import read_corpus

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("corpora", type=Path, help="the folder that ESC_MODELS_DATA names")
folder = parser.parse_args().corpora

corpora = [
    read_corpus(folder / "esconv"),
    read_corpus(folder / "esconv" / "ESConv.json"),
    read_corpus(folder / "esconv", "paper"),
    read_corpus(folder / "empathetic_dialogues"),
    read_corpus(SAMPLE_DIALOGUES),
    read_corpus(SAMPLE_EMPATHETIC),
]
digests = {dialogue_digest(d) for corpus in corpora for split in corpus.values() for d in split}
DIGESTS_FILE.write_bytes(b"".join(sorted(digests)))
print(f"{len(digests):,} dialogues")
