"""Make the adapter of a run small enough for git, and free of ConceptNet's data.

python scripts/pack_starter.py runs/modern-cpu model_cards/modern-esconv
"""

import argparse
import json
import re
import shutil
from dataclasses import replace
from pathlib import Path

from safetensors.torch import load_file, save_file

from esc_models.core.adapter import SETTINGS_FILE, WEIGHTS_FILE
from esc_models.core.loading import checkpoint_spec

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("run", type=Path)
parser.add_argument("folder", type=Path, help="its README.md is left as it is")
parser.add_argument("--strength", type=float, default=1, help="scales LoRA from memory_layer up")
parser.add_argument("--offsets", type=json.loads, default={}, help='to add, as {"Others": -1}')
parser.add_argument("--settings", type=json.loads, default={}, help="fields of the config")
options = parser.parse_args()
adapter, folder = options.run / "adapter", options.folder

spec = checkpoint_spec(adapter)
config = spec.model.config_class.from_pretrained(adapter)
if unknown := [name for name in options.settings if not hasattr(config, name)]:
    parser.error(f"--settings: the config has no {unknown[0]}")
config.update(options.settings)
if options.strength != 1 and not hasattr(config, "memory_layer"):
    parser.error("--strength is for a chat model")
for name, offset in options.offsets.items():
    config.strategy_offsets = config.strategy_offsets or [0.0] * len(config.strategies)
    config.strategy_offsets[config.strategies.index(name)] += offset

processor = spec.processor.from_pretrained(adapter)
if processor.knowledge.contents.get("concepts"):
    processor.knowledge = replace(processor.knowledge, concepts=None)
processor.save_pretrained(folder)
# Indented, the vocabulary would take twice the room.
tokenizer = json.loads((folder / "tokenizer.json").read_bytes())
compact = json.dumps(tokenizer, ensure_ascii=False, separators=(",", ":"))
(folder / "tokenizer.json").write_text(compact, "utf-8")

for name in (SETTINGS_FILE, "generation_config.json"):
    shutil.copyfile(adapter / name, folder / name)
config.save_pretrained(folder)

weights = load_file(adapter / WEIGHTS_FILE)
for name, weight in weights.items():
    # The lower layers stay, so that the predictor reads the states that it has learnt from.
    layer = re.search(r"language_model.*?\.(\d+)\..*lora_B", name)
    if layer and int(layer[1]) >= config.memory_layer:
        weight = weight * options.strength
    # A variance is a small difference between large moments, and a count may pass half's range.
    if weight.is_floating_point() and not name.endswith((".moments", ".counts")):
        weights[name] = weight.half()
save_file(weights, folder / WEIGHTS_FILE, {"format": "pt"})
print(f"{folder}: {sum(path.stat().st_size for path in folder.iterdir()) / 1e6:.1f} MB")
