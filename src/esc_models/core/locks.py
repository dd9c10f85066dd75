"""What threads that share a pipeline must do one at a time."""

from threading import RLock

LOADING = RLock()
"""Held to reach any part that loads on first use. `from_pretrained` patches torch for the whole
process while it runs, and TextBlob answers from a lexicon that is still half read."""
