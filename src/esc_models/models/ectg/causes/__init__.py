"""The spans that cause an emotion, and the corpora that mark them."""
