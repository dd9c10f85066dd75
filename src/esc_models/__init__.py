"""Emotional-support and empathetic dialogue models for Hugging Face Transformers."""
