"""Genotypes at two bits a call, in the .bed encoding, mapped from files or held in memory."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from snpcore.data.file_version import FileVersion
from snpcore.data.row_cache import RowCache
from snpcore.errors import SnpcoreError, wrap_os_error
from snpcore.utils.arrays import ByteArray, Float32Array, IndexArray, IntArray

BED_HEADER = b"\x6c\x1b\x01"


class MappedBed:
    """The rows of a .bed. It pickles as its path, so a worker opens the file itself."""

    def __init__(self, version: FileVersion) -> None:
        self.version = version
        self._is_unreadable = False

    @cached_property
    def rows(self) -> ByteArray:
        self.version.check_unchanged()
        with wrap_os_error(self.version.path):
            return np.memmap(self.version.path, np.uint8, "r")[len(BED_HEADER) :]

    def check_file(self, is_unreadable: bool = False) -> None:
        """Raise if the file has changed, or if a page of it was ever unreadable."""
        self._is_unreadable |= is_unreadable
        self.version.check_open_file()
        if self._is_unreadable:
            raise SnpcoreError(f"{self.version.path}: expected a readable file, found an I/O error")

    def __reduce__(self) -> tuple[Any, ...]:
        return MappedBed, (self.version,)


class DecodedRows:
    """Rows decoded from another format. It pickles without them, so a worker decodes the file."""

    def __init__(
        self,
        read_rows: Callable[[], ByteArray | RowCache],
        rows: ByteArray | RowCache | None = None,
    ) -> None:
        self._read_rows, self._rows = read_rows, rows

    @cached_property
    def rows(self) -> ByteArray | RowCache:
        return self._read_rows() if self._rows is None else self._rows

    def __reduce__(self) -> tuple[Any, ...]:
        return DecodedRows, (self._read_rows,)


RowSource: TypeAlias = MappedBed | DecodedRows | RowCache | ByteArray


@dataclass(frozen=True, eq=False)
class PackedGenotypes:
    """A row for each stored SNP, in the concatenated `sources`, and the rows in view."""

    sources: tuple[RowSource, ...]
    n_samples: int
    rows: IndexArray | None = None
    #: Rows out of view that a model may be scored on: a multi-allelic site's pairs of alleles.
    #: Their indices follow those of `rows`.
    multiallelic_rows: IndexArray | None = None

    @property
    def storage(self) -> tuple[list[ByteArray], IndexArray | None]:
        """Packed rows, and each SNP's index among them. The core reads this in every call."""
        self.check_files()
        buffers = [x for x in self._list_contents() if isinstance(x, np.ndarray)]
        if len(buffers) == len(self.sources):
            return buffers, self.rows
        buffers, slots, n_rows = [], np.empty(self.n_snps, np.uint32), 0
        for source, indices, rows in self.split_rows():
            if isinstance(source, RowCache):
                source, rows = source.load_rows(rows)
            slots[indices] = rows + n_rows
            buffers.append(source)
            n_rows += len(source) // self.row_bytes
        return buffers, slots

    @property
    def n_snps(self) -> int:
        return int(self._compute_starts()[-1]) if self.rows is None else len(self.rows)

    @property
    def has_dosages(self) -> bool:
        return any(cache.has_dosages for cache in self._list_caches())

    @property
    def is_imputed(self) -> bool:
        """Whether any file has dosages, or gives the imputation quality of its calls."""
        return any(cache.is_imputed for cache in self._list_caches())

    @property
    def row_bytes(self) -> int:
        return -(-self.n_samples // 4)

    def check_files(self, is_unreadable: bool = False) -> None:
        """Raise if a mapped file has changed. The core calls this during and after each job."""
        mapped_files = [source for source in self.sources if isinstance(source, MappedBed)]
        # A file that has changed explains an unreadable page, so look for one first.
        for has_read_error in dict.fromkeys((False, is_unreadable)):
            for mapped_file in mapped_files:
                mapped_file.check_file(has_read_error)

    def select(self, indices: IntArray) -> "PackedGenotypes":
        """Return a view of the SNPs at `indices` of this view."""
        rows = indices if self.rows is None else self.append_multiallelic_rows(self.rows)[indices]
        return replace(self, rows=np.ascontiguousarray(rows, np.uint32), multiallelic_rows=None)

    def append_multiallelic_rows(self, rows: IndexArray) -> IndexArray:
        extra_rows = self.multiallelic_rows
        return rows if extra_rows is None else np.concatenate([rows, extra_rows])

    def split_rows(self) -> Iterator[tuple[ByteArray | RowCache, IntArray, IndexArray]]:
        """Yield each source that has SNPs in view, their indices, and their rows in the source."""
        starts = self._compute_starts()
        rows = np.arange(starts[-1], dtype=np.uint32) if self.rows is None else self.rows
        source_indices = np.searchsorted(starts[1:], rows, "right")
        order = np.argsort(source_indices, kind="stable")
        parts = np.split(order, np.searchsorted(source_indices[order], range(1, len(starts))))
        for source, start, indices in zip(self._list_contents(), starts, parts, strict=False):
            if len(indices):
                yield source, indices, rows[indices] - start

    def iter_chunks(self, chunk_bytes: int) -> Iterator[tuple[slice, "PackedGenotypes"]]:
        """Yield consecutive SNPs and their view. Rows that are decoded for it are not cached."""
        n_snps, step = self.n_snps, max(chunk_bytes // self.row_bytes, 1)
        for start in range(0, n_snps, step):
            snps = slice(start, min(start + step, n_snps))
            chunk = self.select(np.arange(snps.start, snps.stop))
            (source, _, rows), *other_parts = chunk.split_rows()
            if isinstance(source, RowCache) and not other_parts and source.is_streamable(rows):
                chunk = PackedGenotypes((source.decode_rows(rows),), self.n_samples)
            yield snps, chunk

    def get_qualities(self, *, estimate: bool = True) -> Float32Array:
        """Return each SNP's imputation r², which is 1 for calls that are not imputed.

        Where the file gives none, it is estimated from all the stored samples. That decodes the
        SNP, so without `estimate` it may be NaN.
        """
        qualities = np.ones(self.n_snps, np.float32)
        for source, indices, rows in self.split_rows():
            if isinstance(source, RowCache):
                if estimate:
                    source.load_rows(rows[np.isnan(source.qualities[rows])])
                qualities[indices] = source.qualities[rows]
        return qualities

    def _list_contents(self) -> list[ByteArray | RowCache]:
        return [x.rows if isinstance(x, MappedBed | DecodedRows) else x for x in self.sources]

    def _list_caches(self) -> list[RowCache]:
        contents = (x.rows if isinstance(x, DecodedRows) else x for x in self.sources)
        return [x for x in contents if isinstance(x, RowCache)]

    def _compute_starts(self) -> IndexArray:
        """Return the first stored row of each source, and then the number of rows."""
        contents = self._list_contents()
        sizes = [
            x.n_rows if isinstance(x, RowCache) else len(x) // self.row_bytes for x in contents
        ]
        return np.cumsum([0, *sizes], dtype=np.uint32)
