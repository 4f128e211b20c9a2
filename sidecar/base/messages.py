"""Where log messages go: to stderr, one line each, and under systemd with their priority."""

import logging
import os
import sys

from fedids.sidecar.base.text import printable

_PRIORITIES = {logging.DEBUG: 7, logging.INFO: 6, logging.WARNING: 4, logging.ERROR: 3, logging.CRITICAL: 2}


class _OneLine(logging.Formatter):
    """A newline in a log's text, or in a file's name, cannot forge a message."""

    def __init__(self, priorities: bool) -> None:
        super().__init__()
        self._priorities = priorities

    def format(self, record: logging.LogRecord) -> str:
        line = printable(super().format(record))
        return f"<{_PRIORITIES[record.levelno]}>{line}" if self._priorities else line


def log_to_stderr() -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_OneLine(_stderr_is_the_journal()))
    logger = logging.getLogger("fedids")
    logger.handlers, logger.propagate = [handler], False  # NVFlare takes over the root logger.
    logger.setLevel(logging.INFO)
    logging.raiseExceptions = False  # A full disk under stderr must not stop the service.


def _stderr_is_the_journal() -> bool:
    """Children inherit JOURNAL_STREAM, so it counts only if it names our own stderr (systemd.exec(5))."""
    if not (journal := os.environ.get("JOURNAL_STREAM")):
        return False
    stderr = os.fstat(2)
    return journal == f"{stderr.st_dev}:{stderr.st_ino}"
