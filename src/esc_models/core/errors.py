"""The one exception that means "the input is wrong, the program is fine"."""


class InputError(ValueError):
    """A mistake in a file, argument or checkpoint, told in one line: where it is and why."""


def cause_of(error: Exception) -> str:
    """Another library's error as one short line, to quote in an `InputError`."""
    return " ".join(str(error).split())[:300] or type(error).__name__
