"""Dialogues, their readers, and the protocols that cut them into examples."""
