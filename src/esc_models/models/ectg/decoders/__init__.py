"""The concept decoder, the Insertion Transformer and the copying generator."""
