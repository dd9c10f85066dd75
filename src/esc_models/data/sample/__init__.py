"""Model-written dialogues and a small concept graph, for trying the code without a download."""

from pathlib import Path

SAMPLE_DIALOGUES: Path = Path(__file__).parent / "dialogues"
SAMPLE_GRAPH: Path = Path(__file__).parent / "conceptnet.csv"
