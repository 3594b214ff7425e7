"""`SnpcoreError`, which all invalid input raises, and helpers for its messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from itertools import islice
from typing import Any


class SnpcoreError(ValueError):
    """Raised for an invalid input file or argument.

    The message names the file or argument, the expected value and the actual value. This is a
    subclass of `ValueError`.

    Examples
    --------
    >>> import snpcore
    >>> try:
    ...     snpcore.qc(snpcore.simulate(20, 20, 50), maf=5)
    ... except snpcore.SnpcoreError as error:
    ...     print(error)
    maf: expected a number from 0 to 0.5, found 5
    """


def escape_surrogates(value: object) -> str:
    """Convert `value` to UTF-8-encodable text. File names can contain lone surrogates."""
    return str(value).encode(errors="backslashreplace").decode()


@contextmanager
def wrap_os_error(path: object) -> Iterator[None]:
    """Re-raise an `OSError` as a `SnpcoreError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise SnpcoreError(f"{path}: {error.strerror or error}") from error


def require_library(name: str, purpose: str) -> Any:
    """Import the optional dependency `name`, which must also be its PyPI name."""
    try:
        return import_module(name)
    except ImportError as error:
        raise SnpcoreError(f"{purpose} requires {name}: pip install {name}") from error


def format_examples(values: Iterable[object], limit: int = 3) -> str:
    """Format the first `limit` of `values`, quoted, for a message."""
    quoted_values = [f"'{value}'" for value in islice(values, limit + 1)]
    return ", ".join(quoted_values[:limit]) + (", ..." if len(quoted_values) > limit else "")
