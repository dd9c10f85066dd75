"""What MODERN takes from a BART checkpoint."""

import torch
from transformers import BartForConditionalGeneration

from esc_models.core.format import Hub, Name, reading
from esc_models.core.weights import load_whole
from esc_models.models.modern.configuration import ModernConfig


def extra_encoders(config: ModernConfig) -> list[str]:
    """The names of Enc_s and Enc_r, where they are encoders of their own."""
    if config.shared_encoder:
        return []
    return ["memory.predictor.encoder"] + ["memory.extractor.encoder"] * config.use_memory


def backbone_weights(backbone: Name, config: ModernConfig, hub: Hub) -> dict[str, torch.Tensor]:
    """BART's weights, with its encoder's repeated for each of the extra encoders."""
    with reading(backbone):
        bart = load_whole(
            BartForConditionalGeneration.from_pretrained, backbone, dtype=torch.float32, **hub
        )
    weights = bart.state_dict()
    for name in extra_encoders(config):
        weights |= bart.model.encoder.state_dict(prefix=f"{name}.")
    return weights
