"""An emotion word for each utterance."""
