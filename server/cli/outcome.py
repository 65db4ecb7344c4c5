"""The exit statuses other than 0, and the error that ends a command."""

REFUSED = 1
"""The answer is no: a pod would not run, or a file is invalid."""
FAILED = 2
"""There is no answer: the call was wrong, or something failed."""
UNCHECKED = 3
"""Nothing that was checked says no, but a part of the question could not be checked."""


class CommandError(Exception):
    """Ends the command with `FAILED`. The message is one line for the user."""
