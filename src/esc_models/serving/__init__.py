"""The pipeline and its crisis guard."""
