"""A checkpoint's transition graph: its size, what it reaches, and how well its vectors link it."""

import argparse

import numpy as np
from sklearn.metrics import roc_auc_score

from esc_models import EctgProcessor
from esc_models.data.corpus import EMPATHETIC_DIALOGUES, hold_out, open_corpus
from esc_models.data.loading import encode_split
from esc_models.models.ectg.graph.floor import about_concepts
from esc_models.models.ectg.graph.vgae import split_links

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("model", help="an ECTG checkpoint")
parser.add_argument("--data", default=EMPATHETIC_DIALOGUES)
options = parser.parse_args()

processor = EctgProcessor.from_pretrained(options.model)
graph = processor.graph
print(f"{len(graph)} concepts and {graph.edges.nnz} edges, from {graph.pair_count} pairs")

# The seed is that of `vertex_vectors`, so these are the links that it held out.
training, held_out, unlinked = split_links(graph, np.random.default_rng(0))
if len(held_out):
    pairs = np.concatenate([held_out, unlinked])
    linked = np.arange(len(pairs)) < len(held_out)
    degrees = np.bincount(training.ravel(), minlength=len(graph))
    vectors = roc_auc_score(linked, graph.vectors[pairs].prod(1).sum(1))
    floor = roc_auc_score(linked, degrees[pairs].prod(1))
    print(f"AUC on {len(held_out)} held-out links: {vectors:.3f}; by degrees alone: {floor:.3f}")

for split, dialogues in hold_out(open_corpus(options.data, "merged")).items():
    if split != "train":
        examples = encode_split(split, dialogues, processor, "merged")
        reachable = np.mean([about_concepts(graph, row, [])["reachable"] for row in examples])
        heads = (np.array(row["context_concepts"][0], dtype=np.int64) for row in examples)
        offered = np.median([graph.tail_mask(row).any(0).sum() for row in heads])
        print(f"{split}: {reachable:.1%} of replies reachable; median tails offered {offered:.0f}")
