"""ECTG: replies from a graph of transitions between emotion causes (Qian et al., 2023)."""
