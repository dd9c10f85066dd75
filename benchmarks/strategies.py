"""Score MODERN's strategy predictor alone: `evaluate`'s figures, without its hours of replies."""

import argparse

import torch
from transformers import BatchFeature

from esc_models import ConversationCache
from esc_models.cli.options import add_model_arguments, open_model
from esc_models.data.corpus import hold_out, open_corpus
from esc_models.data.loading import encode_split
from esc_models.evaluation.metrics.strategy import score_strategies

parser = argparse.ArgumentParser(description=__doc__)
add_model_arguments(parser)
parser.add_argument("--data", help="default: the official ESConv")
parser.add_argument("--split", default="validation")
parser.add_argument("--protocol", default="turns")
options = parser.parse_args()

model, processor = open_model(options, for_scores=True)
dialogues = hold_out(open_corpus(options.data, options.protocol))[options.split]
examples = encode_split(options.split, dialogues, processor, options.protocol)
cache, predicted = ConversationCache(), []
for row in examples:
    inputs = BatchFeature(processor.collate([row]), "pt").to(model.device)
    with torch.inference_mode():
        source = {name: inputs[name] for name in model.source_names if name in inputs}
        encoded = model.encode(**source, conversation_cache=cache)
    predicted.append(model.explain(encoded)[0]["strategy"])

for name, score in score_strategies(predicted, list(examples["gold_strategy"])).items():
    if isinstance(score, float):
        print(f"{name}: {score:.2f}")
