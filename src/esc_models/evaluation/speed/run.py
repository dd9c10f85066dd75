"""The whole benchmark."""

from collections.abc import Collection, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import set_seed

from esc_models.data.corpora.sample import SAMPLE
from esc_models.evaluation.speed.systems import Systems
from esc_models.evaluation.speed.timing import describe_hardware, peak_memory
from esc_models.evaluation.speed.workload import make_workload
from esc_models.knowledge.conceptnet.dump import load_conceptnet
from esc_models.models.ectg.benchmark import Ectg
from esc_models.models.modern.benchmark import Writers, time_training

# Dialogues in a quick run on a CPU. ECTG takes only the start of each.
DIALOGUES = {"train": 5, "chat": 8, "batch": 5, "ectg_train": 64, "ectg_batch": 32}
_FULL_FACTOR = 4
_GPU_FACTOR = 8


def benchmark(
    data: str | None, conceptnet: str | None, quick: bool, models: Collection[str]
) -> dict[str, Any]:
    """MODERN's figures are at the top of the report, and ECTG's under its name."""
    set_seed(0)
    concepts = load_conceptnet(conceptnet or SAMPLE)
    report: dict[str, Any] = {}
    with TemporaryDirectory() as folder:
        workload = make_workload(data, Path(folder))
        systems = Systems(workload, concepts)
        factor = 1 if quick else _FULL_FACTOR
        many = factor * (1 if systems.device.type == "cpu" else _GPU_FACTOR)
        chats = workload.test[: DIALOGUES["chat"] * factor]
        settings: dict[str, Any] = {
            "dialogues": "generated" if data is None else "given",
            "concept_graph": Path(conceptnet or SAMPLE).name,
            "quick": quick,
            "dtype": str(systems.dtype).removeprefix("torch."),
            "replies_in_int8": systems.int8,
        }
        if "modern" in models:
            train = time_training(systems, workload.train[: DIALOGUES["train"] * many])
            writers = Writers(systems)
            chat = writers.time_chat(chats)
            batch = writers.time_batches(workload.test[: DIALOGUES["batch"] * many])
            report |= _figures(train, chat, batch)
            settings["decoding"] = writers.decoding
            del writers
        if "ectg" in models:
            ectg = Ectg(systems)
            train = ectg.time_training(workload.train[: DIALOGUES["ectg_train"] * many])
            replying = ectg.time_replies(chats, workload.test[: DIALOGUES["ectg_batch"] * many])
            report["ectg"] = _figures(train, *replying) | {"decoding": ectg.decoding}
    return report | {
        "peak_memory_gib": peak_memory(systems.device),
        "hardware": describe_hardware(systems.device),
        "settings": settings,
    }


def _figures(
    train: Mapping[str, Any], chat: Mapping[str, Any], batch: Mapping[str, Any]
) -> dict[str, Any]:
    return {
        "speedup": {
            "train": train["ours"] / train["baseline"],
            "chat": chat["baseline"] / chat["ours"],
            "batch": batch["ours"] / batch["baseline"],
        },
        "train": {"unit": "replies/s", **train},
        "chat": {"unit": "s/reply", **chat},
        "batch": {"unit": "replies/s", **batch},
    }
