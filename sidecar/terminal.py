"""Messages for people. They go to stderr, and text from a log cannot steer the terminal."""

import sys
from contextlib import suppress


def printable(text: str) -> str:
    """The text with every control character but the newline spelled out."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    with suppress(OSError):  # A full disk under stderr must not stop the service.
        print(printable(message), file=sys.stderr, flush=True)


def counted(number: int, noun: str) -> str:
    """'1 flow', '2,000 flows'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
