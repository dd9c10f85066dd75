"""Metrics, and the scoring of a model on a corpus."""
