"""The Trainer's own checkpoints: which are whole, and how a run goes on from one."""

import json
import logging
from pathlib import Path
from zipfile import is_zipfile

from peft import PeftModel, set_peft_model_state_dict
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from transformers import PreTrainedModel, Trainer, TrainerState

from esc_models.core.adapter import WEIGHTS_FILE, read_settings
from esc_models.core.errors import InputError
from esc_models.core.format import read_json, reading
from esc_models.core.lora import adapter_weights
from esc_models.core.weights import incomplete
from esc_models.data.corpus import Corpus
from esc_models.data.learned import Learned
from esc_models.data.learned_file import load_learned

logger = logging.getLogger(__name__)

_STATE = "trainer_state.json"


def is_whole(checkpoint: Path) -> bool:
    try:
        json.loads((checkpoint / _STATE).read_bytes())
        with safe_open(_weights(checkpoint), "pt"):
            pass
    except (OSError, ValueError, SafetensorError):
        return False
    random_states = list(checkpoint.glob("rng_state*.pth"))
    archives = [checkpoint / "optimizer.pt", checkpoint / "scheduler.pt", *random_states]
    return bool(random_states) and all(map(is_zipfile, archives))


def learned_so_far(checkpoint: Path, corpus: Corpus, holds_out: bool) -> Learned:
    """What the run learned up to `checkpoint`, which the validation part ought not to hold."""
    with reading(checkpoint):
        learned = load_learned(checkpoint, {})
        if learned.is_unknown and holds_out:
            raise InputError(
                "it does not record which dialogues it learned, so those now held out for "
                "validation may be among them; start again with --overwrite_output_dir and "
                "without --resume_from_checkpoint"
            )
    if known := learned.unseen(corpus["validation"]).count(None):
        logger.warning("%s has learned %d of the validation dialogues", checkpoint, known)
    return learned


def restore(model: PreTrainedModel | PeftModel, checkpoint: Path) -> None:
    """Load a checkpoint's weights, where the Trainer would leave missing ones as they are."""
    with reading(checkpoint):
        _check_tokenizers(model, checkpoint)
        stored = load_file(_weights(checkpoint))
        stored = model.under_todays_names(stored)
        if is_adapter := isinstance(model, PeftModel):
            model.check_origin(read_settings(checkpoint, {})[1])
        for key, weight in (adapter_weights(model) if is_adapter else model.state_dict()).items():
            fits = key in stored and stored[key].shape == weight.shape
            if not fits and key not in model.all_tied_weights_keys:
                raise incomplete(key)
        if is_adapter:
            set_peft_model_state_dict(model, stored)
        else:
            model.load_state_dict(stored, strict=False)


def resume(trainer: Trainer, checkpoint: Path) -> None:
    logger.info("Resuming from %s", checkpoint)
    args, state = trainer.args, TrainerState.load_from_json(checkpoint / _STATE)
    by_steps = args.max_steps > 0
    if state.global_step < args.max_steps if by_steps else state.epoch < args.num_train_epochs:
        trainer.train(resume_from_checkpoint=str(checkpoint))
        return
    # Only the last save was lost, and the Trainer would take one step too many.
    trainer.state = state
    if args.load_best_model_at_end and state.best_model_checkpoint:
        checkpoint = checkpoint.with_name(Path(state.best_model_checkpoint).name)
    restore(trainer.model, checkpoint)


def _check_tokenizers(model: PreTrainedModel | PeftModel, checkpoint: Path) -> None:
    """The run has taken its tokenizers from its backbones anew."""
    now = vars(model.config)
    for name, digest in read_json(checkpoint, "config.json", {}).items():
        if name.endswith("tokenizer_digest") and digest not in (None, now.get(name)):
            raise InputError(
                "it was trained with another tokenizer than its backbone has now; put that "
                "backbone back as it was, or train again into a new folder"
            )


def _weights(checkpoint: Path) -> Path:
    adapter = checkpoint / WEIGHTS_FILE
    return adapter if adapter.exists() else checkpoint / "model.safetensors"
