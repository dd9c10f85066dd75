"""Stored replies and their signatures: ours, and those that others publish."""
