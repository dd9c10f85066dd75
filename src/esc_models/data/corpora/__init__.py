"""The public corpora, and the bundled sample."""
