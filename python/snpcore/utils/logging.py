"""The package's logger."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

#: Warnings are shown by default. The command line also shows level INFO.
log = logging.getLogger("snpcore")

_is_log_suppressed = ContextVar("is_log_suppressed", default=False)
log.addFilter(lambda record: not _is_log_suppressed.get())


class ConfidentialText(str):
    """A log argument that contains sample IDs or per-sample values. Reports omit it."""


@contextmanager
def suppress_logging() -> Iterator[None]:
    """Discard the log records of a repeated inner step, such as the fit in each fold."""
    token = _is_log_suppressed.set(True)
    try:
        yield
    finally:
        _is_log_suppressed.reset(token)
