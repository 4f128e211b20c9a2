"""Errors that reach the user as one line, without a traceback."""


class Failure(Exception):
    """The command could not do its work. The message names the cause and, where known, the fix."""

    exit_code = 1


class InputError(Failure):
    """A file, option or setting that the user gave is unusable."""

    exit_code = 2
