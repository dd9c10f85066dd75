"""The work that is timed, for any of our models and for stock BART."""

import json
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import torch
from datasets import Dataset
from peft import LoraConfig, get_peft_model

from esc_models.data.dialogue import Dialogue
from esc_models.evaluation.scoring import write_replies
from esc_models.evaluation.speed.systems import Row, Systems, examples_of, stock_inputs
from esc_models.evaluation.speed.timing import Job

_LORA_TARGETS = ["q_proj", "k_proj", "v_proj", "out_proj", "fc1", "fc2"]


def stock_with_lora(systems: Systems, recipe: Any) -> Any:
    rank = recipe.lora_rank
    lora = LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=_LORA_TARGETS)
    return get_peft_model(systems.stock_bart(recipe), lora)


def training_steps(
    systems: Systems,
    model: Any,
    batches: Sequence[Mapping[str, torch.Tensor]],
    after_step: Callable[[Any], None] = lambda model: None,
) -> list[Job]:
    """For each batch, what the Trainer does in a step."""
    weights = [weight for weight in model.train().parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, lr=1e-5, fused=True)

    def step(batch: Mapping[str, torch.Tensor]) -> None:
        inputs = {key: tensor.to(systems.device) for key, tensor in batch.items()}
        with torch.autocast(systems.device.type, torch.bfloat16, systems.dtype == torch.bfloat16):
            loss = model(**inputs).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.step()
        optimiser.zero_grad()
        after_step(model)

    return [partial(step, batch) for batch in batches]


def of_one_length(decoding: str, tokens: int) -> dict[str, Any]:
    """A recipe's decoding settings, for replies of exactly that many tokens."""
    return json.loads(decoding) | {"min_new_tokens": tokens, "max_new_tokens": tokens}


def write_all(model: Any, processor: Any, dialogues: Sequence[Dialogue], batch_size: int) -> None:
    """Every reply of the dialogues, as `evaluate` writes them."""
    examples = Dataset.from_list(examples_of(processor, dialogues))
    write_replies(model, processor, examples, batch_size, scored=False)


def write_with_stock(stock: Any, processor: Any, rows: Sequence[Row]) -> None:
    inputs = stock_inputs(processor, rows).to(stock.device)
    del inputs["labels"]
    processor.decode_replies(stock.generate(**inputs))
