"""What a model is told beyond the words: emotions and concepts."""
