"""ECTG needs nothing from a training loop but the checks that all models get."""

from esc_models.training.callbacks import RunCallback


class EctgCallback(RunCallback):
    """Refuses arguments or a processor that would spoil an ECTG run, before its first step."""
