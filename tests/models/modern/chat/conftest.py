import pytest
import torch
from transformers import set_seed

from esc_models import ModernChatProcessor, ModernForCausalLM
from esc_models.core.random_models import learn_tokenizer, save_random_chat_model
from esc_models.data.corpora.sample import SAMPLE_DIALOGUES
from esc_models.data.corpus import read_corpus

SHAPE = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "intermediate_size": 48,
    "initializer_range": 0.3,
}
# Gemma's attention slides and its logits are capped; LFM2 has a recurrent layer.
FAMILIES = {
    "llama": {},
    "qwen3": {"head_dim": 8},
    "gemma3_text": {
        "head_dim": 8,
        "sliding_window": 6,
        "layer_types": ["sliding_attention", "full_attention"],
        "final_logit_softcapping": 5.0,
    },
    "lfm2": {"layer_types": ["conv", "full_attention"], "block_auto_adjust_ff_dim": False},
}


@pytest.fixture(scope="session")
def chat_backbones(tmp_path_factory):
    texts = [u.text for d in read_corpus(SAMPLE_DIALOGUES)["train"] for u in d.utterances]
    folders = {family: tmp_path_factory.mktemp(family) for family in FAMILIES}
    for family, folder in folders.items():
        set_seed(0)
        tokenizer = learn_tokenizer(texts, 600, 1)
        save_random_chat_model(folder, tokenizer, family, **SHAPE | FAMILIES[family])
    return folders


@pytest.fixture(params=FAMILIES)
def family(request):
    return request.param


@pytest.fixture(scope="session")
def chat_processor(chat_backbones):
    return ModernChatProcessor.from_backbone(
        chat_backbones["llama"], emotions=None, system_prompt="Be kind."
    )


@pytest.fixture(scope="session")
def new_chat_model(chat_backbones):
    """Makes an untrained model whose soft tokens already differ by strategy."""

    def make(family="llama", **settings):
        torch.manual_seed(0)
        settings = {"memory_slots": 4, "memory_width": 16} | settings
        model = ModernForCausalLM.from_backbone(chat_backbones[family], **settings)
        if model.config.use_memory:
            model.memory.write(torch.randn(20, 16), torch.arange(20) % 8)
            for layer in (
                model.writer,
                model.memory.fusion.out_proj,
                *model.memory.predictor.head[::2],
            ):
                torch.nn.init.normal_(layer.weight, std=0.5)
        return model

    return make


@pytest.fixture(scope="session")
def talk():
    def said(role, content, strategy=None):
        return {"role": role, "content": content, "strategy": strategy}

    return [
        said("user", "I lost my job."),
        said("assistant", "What happened at work?", "Question"),
        said("user", "They closed the shop, and I can't sleep."),
        said("assistant", "You sound worried.", "Reflection of feelings"),
        said("user", "Yes."),
        said("assistant", "You could talk to a friend tonight.", "Providing Suggestions"),
    ]
