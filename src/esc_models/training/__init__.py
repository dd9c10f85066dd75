"""Recipes, callbacks and model cards around the stock Trainer."""
