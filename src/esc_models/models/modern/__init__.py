"""MODERN: the knowledge-enhanced memory model of Jia et al. (2024)."""
