"""Model-written dialogues, cause spans and a concept graph, to try the code without a download."""

from pathlib import Path

# Stands for `SAMPLE_DIALOGUES` or `SAMPLE_GRAPH` where a path is asked for.
SAMPLE = "bundled-sample"
# Stands for `SAMPLE_EMPATHETIC` where a corpus is asked for.
EMPATHETIC_SAMPLE = "bundled-empathetic-sample"

SAMPLE_DIALOGUES: Path = Path(__file__).parent / "dialogues"
SAMPLE_GRAPH: Path = Path(__file__).parent / "conceptnet.csv"
SAMPLE_EMPATHETIC: Path = Path(__file__).parent / "empathetic"
SAMPLE_CAUSES: Path = Path(__file__).parent / "causes.json"
