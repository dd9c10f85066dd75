"""Model-written dialogues and a small concept graph, for trying the code without a download."""

from pathlib import Path

# Stands for either of them where a path is asked for.
SAMPLE = "bundled-sample"

SAMPLE_DIALOGUES: Path = Path(__file__).parent / "dialogues"
SAMPLE_GRAPH: Path = Path(__file__).parent / "conceptnet.csv"
