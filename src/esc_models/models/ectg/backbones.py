"""What ECTG takes from pretrained checkpoints: a BERT for utterances, a BERT or BART to write."""

from dataclasses import fields
from typing import Any

import torch
from torch import nn
from transformers import AutoConfig, BartModel, BertConfig, BertModel, PreTrainedConfig

from esc_models.core.config import derived_config
from esc_models.core.errors import InputError
from esc_models.core.fine_tuning import DROPOUTS, changed_config, is_checkpoint, stored_config
from esc_models.core.format import Name, lasting_name, reading
from esc_models.core.lora import BART_LINEAR
from esc_models.core.model import load_whole
from esc_models.models.ectg.configuration import EctgConfig

DEFAULT_ENCODER = "google-bert/bert-base-uncased"

# The settings in which a fine-tuned model may differ from its checkpoint.
ADJUSTABLE = (
    *DROPOUTS,
    "max_concepts",
    "stop_threshold",
    "leave_own_edges_out",
    "concept_loss_weight",
    "shuffle_concepts",
    "concept_dropout",
    "concept_swap",
    "sampled_softmax",
    "lora_skipped_layers",
)

# Beside a BERT encoder the decoder is new, and has these sizes unless settings give others.
_NEW_DECODER = {"decoder_layers": 6, "decoder_attention_heads": 8, "decoder_ffn_dim": 2048}


def read_config(name: Name, *kinds: str) -> PreTrainedConfig:
    with reading(name):
        config = AutoConfig.from_pretrained(name)
        if config.model_type not in kinds:
            wanted = " or ".join(kind.upper() for kind in kinds)
            raise InputError(f"ECTG needs a {wanted} model here, not {config.model_type!r}")
    return config


def backbone_config(backbone: Name, encoder: Name, **settings: Any) -> EctgConfig:
    """The two checkpoints' architectures with `settings`. One `dropout` holds for all parts."""
    known = {field.name for field in fields(EctgConfig)}
    if unknown := settings.keys() - known:
        raise InputError(f"EctgConfig has no setting {min(unknown)!r}")
    if is_checkpoint(backbone, EctgConfig):
        return _checkpoint_config(backbone, settings)
    generator = read_config(backbone, "bert", "bart")
    if generator.model_type == "bart":
        if settings.get("decoder_layers", 0) > generator.decoder_layers:
            raise InputError(
                f"decoder_layers is {settings['decoder_layers']}, and the decoder of {backbone} "
                f"has only {generator.decoder_layers}"
            )
        inherited = {key: value for key, value in generator.to_dict().items() if key in known}
    else:
        inherited = _NEW_DECODER | {
            "bert_encoder": _bert_settings(generator, settings),
            "vocab_size": generator.vocab_size,
            "d_model": generator.hidden_size,
            "max_position_embeddings": generator.max_position_embeddings,
        }
    inherited |= {
        "utterance_encoder": _bert_settings(read_config(encoder, "bert"), settings),
        "utterance_backbone": lasting_name(encoder),
    }
    return derived_config(EctgConfig, inherited, settings)


def backbone_weights(backbone: Name, config: EctgConfig) -> dict[str, torch.Tensor]:
    """The pretrained weights of a model of `config`, under its names."""
    weights: dict[str, torch.Tensor] = {}
    if config.use_graph:
        weights |= _bert(config.utterance_backbone).state_dict(prefix="utterance_encoder.")
    if config.use_copy and config.bert_encoder:
        weights |= _bert(backbone).state_dict(prefix="encoder.")
    elif config.use_copy:
        with reading(backbone):
            bart = load_whole(BartModel.from_pretrained, backbone, dtype=torch.float32)
        bart.decoder.layers = _evenly_spaced(bart.decoder.layers, config.decoder_layers)
        weights |= bart.state_dict()
    return weights


def lora_options(config: EctgConfig) -> dict[str, Any]:
    layer = "".join(rf"(?!{number}\.)" for number in range(config.lora_skipped_layers)) + r"\d+"
    bert = rf"encoder\.layer\.{layer}\..*\.(query|key|value|dense)"
    adapted = [rf"(utterance_)?encoder\.{bert}", rf"encoder\.layers\.{layer}{BART_LINEAR}"]
    new = []
    if config.use_graph:
        new += ["concept_decoder", "insertion"]
    if config.use_copy:
        new += ["copy_attention"]
    if not config.bert_encoder:
        adapted += [rf"decoder\.layers\.\d+{BART_LINEAR}"]
    elif config.use_copy:
        new += [f"decoder.layers.{number}" for number in range(config.decoder_layers)]
        new += ["decoder.embed_positions", "decoder.layernorm_embedding"]
    return {"target_modules": "|".join(adapted), "modules_to_save": new}


def _checkpoint_config(checkpoint: Name, settings: dict[str, Any]) -> EctgConfig:
    config = changed_config(checkpoint, stored_config(checkpoint, EctgConfig), settings, ADJUSTABLE)
    config.utterance_encoder = _bert_settings(BertConfig(**config.utterance_encoder), settings)
    if config.bert_encoder:
        config.bert_encoder = _bert_settings(BertConfig(**config.bert_encoder), settings)
    return config


def _evenly_spaced(layers: nn.ModuleList, count: int) -> nn.ModuleList:
    """From the first to the last, as Shleifer and Rush (2020) shrink BART: 0, 2 and 5 of six."""
    last = len(layers) - 1
    return nn.ModuleList(layers[number * last // max(count - 1, 1)] for number in range(count))


def _bert(name: Name) -> BertModel:
    with reading(name):
        return load_whole(
            BertModel.from_pretrained, name, dtype=torch.float32, add_pooling_layer=False
        )


def _bert_settings(bert: PreTrainedConfig, settings: dict[str, Any]) -> dict[str, Any]:
    own = {field.name for field in fields(BertConfig)}
    own -= {field.name for field in fields(PreTrainedConfig)}
    dropouts = {
        "hidden_dropout_prob": "dropout",
        "attention_probs_dropout_prob": "attention_dropout",
    }
    return {name: settings.get(dropouts.get(name, ""), getattr(bert, name)) for name in sorted(own)}
