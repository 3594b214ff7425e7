"""Nameless temporary files, which hold decoded genotypes so that a study need not fit in memory."""

import errno
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np

from snpcore.errors import SnpcoreError, wrap_os_error
from snpcore.utils.arrays import ByteArray

_LOCATION = "the temporary directory, which TMPDIR sets"


def create_temporary_file() -> IO[bytes]:
    """Open a file with no name, which lasts as long as a mapping of it."""
    with wrap_os_error(_LOCATION):
        return tempfile.TemporaryFile(buffering=1 << 18)


@contextmanager
def wrap_temporary_error() -> Iterator[None]:
    """Re-raise a lack of space or descriptors as an error of the temporary directory."""
    try:
        yield
    except OSError as error:
        # Other errors belong to the file that is being read.
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EMFILE):
            raise
        raise SnpcoreError(f"{_LOCATION}: {error.strerror}") from error


@contextmanager
def open_temporary_file() -> Iterator[IO[bytes]]:
    with wrap_temporary_error(), create_temporary_file() as file:
        yield file


def map_file(file: IO[bytes]) -> ByteArray:
    return np.memmap(file, np.uint8, "r") if file.seek(0, 2) else np.empty(0, np.uint8)
