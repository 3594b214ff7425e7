"""The arguments and the result of each format's reader."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self, TypeAlias

import numpy as np

from snpcore.data.file_version import FileVersion
from snpcore.data.row_buffer import GenotypeRows
from snpcore.data.row_cache import RowCache, RowDecoder
from snpcore.data.table_options import TableOptions
from snpcore.data.variants import VariantRecord
from snpcore.errors import SnpcoreError
from snpcore.io.columns import ColumnRequest
from snpcore.io.formats import find_sidecars
from snpcore.io.pedigree import SampleFile, read_pedigree
from snpcore.io.variant_filter import VariantFilter, VariantPredicate
from snpcore.utils.arrays import ByteArray, Float32Array

ReadResult: TypeAlias = tuple[SampleFile, GenotypeRows]

#: A file with up to this many calls is decoded when it is read, which takes under 0.1 s.
_MAX_EAGER_CALLS = 1 << 25


@dataclass(frozen=True)
class ReadRequest:
    path: Path
    #: The variant file and the sample file, if they are not beside `path`.
    bim: Path | None = None
    fam: Path | None = None
    hard_call_threshold: float | None = None
    #: The status column, which in a matrix is among the SNP columns.
    column: str | None = None
    #: The columns to load from the study's own sample file.
    column_request: ColumnRequest = field(default_factory=ColumnRequest)
    data_options: TableOptions = field(default_factory=lambda: TableOptions("data"))
    fam_options: TableOptions = field(default_factory=lambda: TableOptions("fam"))
    threads: int | None = None
    #: None unless the user gave it, since the species is inferred only after reading.
    autosomes: int | None = None
    #: The only SNPs that may be needed. Readers may decode others too.
    variant_filter: VariantFilter | None = None

    @property
    def thread_count(self) -> int:
        return self.threads or os.cpu_count() or 1

    @property
    def variant_path(self) -> Path:
        return self.bim or find_sidecars(self.path)[0] or self.path

    @property
    def sample_path(self) -> Path:
        return self.fam or find_sidecars(self.path)[1] or self.path

    def read_samples(self) -> SampleFile:
        return read_pedigree(self.sample_path, self.fam_options, self.column_request)

    def create_predicate(self, chromosomes: set[str]) -> VariantPredicate:
        """Return a test of whether a SNP may be needed, by its chromosome, position and ID.

        The test adds the chromosome of each SNP that it filters to `chromosomes`.
        """
        if self.variant_filter is None:
            return lambda chrom, pos, id_: True
        return self.variant_filter.create_predicate(chromosomes)

    def create_row_source(
        self,
        shape: tuple[int, int],
        decoder: RowDecoder,
        has_dosages: bool,
        qualities: Float32Array,
        packed_rows: ByteArray | None = None,
    ) -> ByteArray | RowCache:
        """Return `packed_rows` if they are all that the file has, or else a `RowCache` of it.

        With a hard-call threshold, the dosages and their quality are not kept.
        """
        if self.hard_call_threshold is not None:
            has_dosages, qualities = False, qualities[:0]
        if packed_rows is not None and not (has_dosages or len(qualities)):
            return packed_rows
        version = FileVersion.from_path(self.path)
        cache = RowCache(version, shape, decoder, self.threads, has_dosages, qualities, packed_rows)
        rows = np.arange(shape[0], dtype=np.uint32)
        # The last row shows whether a larger file is complete, and has the declared samples.
        cache.load_rows(rows if shape[0] * shape[1] <= _MAX_EAGER_CALLS else rows[-1:])
        return cache

    def filter_columns(self, snps: Sequence[VariantRecord | None]) -> list[VariantRecord | None]:
        """Replace the SNPs that are not needed by None."""
        is_needed = self.create_predicate(set())
        return [snp if snp and is_needed(*snp[:3]) else None for snp in snps]

    def reject_sidecars(self, reason: str, *, bim: bool = True, fam: bool = True) -> None:
        """Reject a `bim` or `fam` that this format would ignore."""
        for name, path in ("bim", bim and self.bim), ("fam", fam and self.fam):
            if path:
                raise SnpcoreError(f"{name}: expected none, since {reason}; found {path}")

    def to_absolute(self) -> Self:
        """Return the same request for any working directory."""
        bim, fam = (path and path.absolute() for path in (self.bim, self.fam))
        return replace(self, path=self.path.absolute(), bim=bim, fam=fam)
