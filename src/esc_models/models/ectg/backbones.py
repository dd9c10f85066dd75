"""What ECTG takes from pretrained checkpoints: a BERT for utterances, a BERT or BART to write."""

from typing import Any

import torch
from torch import nn
from transformers import BartModel, BertModel

from esc_models.core.format import Hub, Name, elsewhere, reading
from esc_models.core.model import BART_LINEAR
from esc_models.core.weights import load_whole
from esc_models.models.ectg.configuration import EctgConfig


def backbone_weights(backbone: Name, config: EctgConfig, hub: Hub) -> dict[str, torch.Tensor]:
    """The pretrained weights of a model of `config`, under its names."""
    weights: dict[str, torch.Tensor] = {}
    if config.use_graph:
        weights |= _bert(config.utterance_backbone, elsewhere(hub)).state_dict(
            prefix="utterance_encoder."
        )
    if config.use_copy and config.bert_encoder:
        weights |= _bert(backbone, hub).state_dict(prefix="encoder.")
    elif config.use_copy:
        with reading(backbone):
            bart = load_whole(BartModel.from_pretrained, backbone, dtype=torch.float32, **hub)
        bart.decoder.layers = _evenly_spaced(bart.decoder.layers, config.decoder_layers)
        weights |= bart.state_dict()
    return weights


def lora_options(config: EctgConfig) -> dict[str, Any]:
    layer = "".join(rf"(?!{number}\.)" for number in range(config.lora_skipped_layers)) + r"\d+"
    bert = rf"encoder\.layer\.{layer}\..*\.(query|key|value|dense)"
    adapted = [rf"(utterance_)?encoder\.{bert}", rf"encoder\.layers\.{layer}{BART_LINEAR}"]
    if not config.bert_encoder:
        adapted += [rf"decoder\.layers\.\d+{BART_LINEAR}"]
    return {"target_modules": "|".join(adapted)}


def _evenly_spaced(layers: nn.ModuleList, count: int) -> nn.ModuleList:
    """From the first to the last, as Shleifer and Rush (2020) shrink BART: 0, 2 and 5 of six."""
    last = len(layers) - 1
    return nn.ModuleList(layers[number * last // max(count - 1, 1)] for number in range(count))


def _bert(name: Name, hub: Hub) -> BertModel:
    with reading(name):
        return load_whole(
            BertModel.from_pretrained, name, dtype=torch.float32, add_pooling_layer=False, **hub
        )
