"""The whole benchmark."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from transformers import set_seed

from esc_models.benchmarking.learning import time_training
from esc_models.benchmarking.replying import Writers
from esc_models.benchmarking.systems import Systems
from esc_models.benchmarking.timing import describe_hardware, peak_memory
from esc_models.benchmarking.workload import make_workload
from esc_models.data.sample import SAMPLE
from esc_models.knowledge.conceptnet_dump import load_conceptnet

# Dialogues in a quick run on a CPU.
DIALOGUES = {"train": 5, "chat": 8, "batch": 5}
_FULL_FACTOR = 4
_GPU_FACTOR = 8


def benchmark(data: str | None, conceptnet: str | None, quick: bool) -> dict[str, Any]:
    set_seed(0)
    concepts = load_conceptnet(conceptnet or SAMPLE)
    with TemporaryDirectory() as folder:
        workload = make_workload(data, Path(folder))
        systems = Systems(workload, concepts)
        factor = 1 if quick else _FULL_FACTOR
        many = factor * (1 if systems.device.type == "cpu" else _GPU_FACTOR)
        train = time_training(systems, workload.train[: DIALOGUES["train"] * many])
        writers = Writers(systems)
        chat: Any = writers.time_chat(workload.test[: DIALOGUES["chat"] * factor])
        batch = writers.time_batches(workload.test[: DIALOGUES["batch"] * many])
    return {
        "speedup": {
            "train": train["ours"] / train["baseline"],
            "chat": chat["baseline"] / chat["ours"],
            "batch": batch["ours"] / batch["baseline"],
        },
        "train": {"unit": "replies/s", **train},
        "chat": {"unit": "s/reply", **chat},
        "batch": {"unit": "replies/s", **batch},
        "peak_memory_gib": peak_memory(systems.device),
        "hardware": describe_hardware(systems.device),
        "settings": {
            "dialogues": "generated" if data is None else "given",
            "concept_graph": Path(conceptnet or SAMPLE).name,
            "quick": quick,
            "dtype": str(systems.dtype).removeprefix("torch."),
            "replies_in_int8": writers.int8,
            "decoding": writers.decoding,
        },
    }
