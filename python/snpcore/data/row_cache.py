"""The hard calls of a file that is not a .bed, which are decoded to a temporary file on demand."""

import os
import threading
import weakref
from typing import IO, Protocol, TypeAlias

import numpy as np

from snpcore import _core
from snpcore.data.file_version import FileVersion
from snpcore.data.temporary_files import create_temporary_file, map_file, wrap_temporary_error
from snpcore.utils.arrays import ByteArray, Float32Array, IndexArray
from snpcore.utils.runner import Runner, create_runner

#: What the core streams dosages from: a file and its rows; or a matrix of SNPs x samples with each
#: SNP's number of haploid samples, and a hard-call threshold.
DosageSource: TypeAlias = (
    tuple[_core.records.RecordFile, IndexArray] | tuple[Float32Array, IndexArray, float | None]
)

#: Hard calls are decoded in blocks of about this many.
_CALLS_PER_BLOCK = 1 << 26


class RowDecoder(Protocol):
    """Random access to the rows of a file. Each method takes them in ascending order."""

    #: The number of calls that `load_dosages` may be asked for at once.
    @property
    def max_block_calls(self) -> int: ...

    def decode_calls(self, rows: IndexArray, threads: int | None) -> tuple[ByteArray, Float32Array]:
        """Return the packed calls, and each row's estimated imputation quality."""

    def load_dosages(self, rows: IndexArray) -> DosageSource: ...


class RowCache:
    """The rows of one file. A scan of dosages needs few of its hard calls, so they are lazy."""

    def __init__(
        self,
        version: FileVersion,
        shape: tuple[int, int],
        decoder: RowDecoder,
        threads: int | None,
        has_dosages: bool,
        qualities: Float32Array,
        packed_rows: ByteArray | None = None,
    ) -> None:
        """`shape` is (rows, samples). `qualities` covers the first rows, with NaN if unknown."""
        (self.n_rows, self._n_samples), self.decoder = shape, decoder
        self.version, self._threads, self.has_dosages = version, threads, has_dosages
        self.is_imputed = has_dosages or bool(len(qualities))
        self.qualities = np.full(self.n_rows, np.nan if has_dosages else 1, np.float32)
        np.copyto(self.qualities[: len(qualities)], qualities, where=~np.isnan(qualities))
        self._buffer = np.empty(0, np.uint8) if packed_rows is None else packed_rows
        #: Each row's index in `_buffer`, or -1. None if every row is there, in order.
        self._slots = np.full(self.n_rows, -1, np.int32) if packed_rows is None else None
        #: By process ID, since a forked process must not use its parent's lock or file.
        self._locks: dict[int, threading.Lock] = {}
        self._files: dict[int, IO[bytes]] = {}

    def load_rows(self, rows: IndexArray) -> tuple[ByteArray, IndexArray]:
        """Return packed rows that include `rows`, and the index among them of each of `rows`."""
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._slots is None:
                return self._buffer, rows
            if (self._slots[rows] < 0).any():
                self._append_rows(rows)
            return self._buffer, self._slots[rows].view(np.uint32)

    def is_streamable(self, rows: IndexArray) -> bool:
        """Return whether `rows` are ascending and mostly not cached, as `decode_rows` needs."""
        is_ascending = bool((rows[1:] > rows[:-1]).all())
        return (
            is_ascending and self._slots is not None and bool(np.mean(self._slots[rows] < 0) > 0.5)
        )

    def decode_rows(self, rows: IndexArray) -> ByteArray:
        """Return the packed calls of the ascending `rows`, without caching them."""
        self.version.check_open_file()
        packed_rows, estimates = self.decoder.decode_calls(rows, self._threads)
        self.version.check_open_file()
        self.qualities[rows] = np.where(
            np.isnan(self.qualities[rows]), estimates, self.qualities[rows]
        )
        return packed_rows

    def _append_rows(self, rows: IndexArray) -> None:
        assert self._slots is not None
        if os.getpid() not in self._files:
            self._files[os.getpid()] = create_temporary_file()
            weakref.finalize(self, self._files[os.getpid()].close)
            self._slots[:] = -1
        file, row_bytes = self._files[os.getpid()], -(-self._n_samples // 4)
        is_needed = np.zeros(self.n_rows, bool)
        is_needed[rows] = True
        new_rows = np.flatnonzero(is_needed & (self._slots < 0)).astype(np.uint32)
        # An interrupted append may have left rows that have no slot.
        first_slot = int(self._slots.max()) + 1
        step = max(_CALLS_PER_BLOCK // self._n_samples, 1)
        label = f"Decoding {self.version.path.name}"
        with wrap_temporary_error(), create_runner(self._threads, label) as runner:
            file.truncate(file.seek(first_slot * row_bytes))
            for start in range(0, len(new_rows), step):
                file.write(self.decode_rows(new_rows[start : start + step]).data)
                runner.report_progress(start, len(new_rows))
            self._buffer = map_file(file)
        self._slots[new_rows] = first_slot + np.arange(len(new_rows))


def pack_dosage_calls(source: DosageSource, threads: int | None) -> tuple[ByteArray, Float32Array]:
    """Implement `RowDecoder.decode_calls` for the result of `load_dosages`."""
    return _core.records.pack_calls(Runner(threads), source)
