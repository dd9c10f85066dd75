"""The one exception that means "the input is wrong, the program is fine"."""


class InputError(ValueError):
    """A mistake in a file, argument or checkpoint, told in one line: where it is and why."""
