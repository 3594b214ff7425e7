"""Packs decoded SNPs into a temporary file, so that a study need not fit in memory."""

from array import array
from collections.abc import Collection
from dataclasses import dataclass, field
from typing import IO, Literal, TypeAlias

import numpy as np

from snpcore.data.packed import RowSource
from snpcore.data.temporary_files import map_file
from snpcore.data.variants import VariantTable
from snpcore.errors import escape_surrogates
from snpcore.utils.arrays import IndexArray, IntArray

#: Where a file's alleles come from: its REF and ALT columns, a list in no declared order, or the
#: calls of its samples.
AlleleSource: TypeAlias = Literal["reference", "list", "calls"]


@dataclass(frozen=True)
class GenotypeRows:
    """The packed rows of one file or array, and their variants."""

    snp_table: VariantTable
    rows: RowSource
    #: The rows that each hold one pair of a multi-allelic site's alleles.
    multiallelic_rows: IndexArray = field(default_factory=lambda: np.empty(0, np.uint32))
    multiallelic_site_count: int = 0
    #: The file's chromosomes, of which `snp_table` may lack some.
    chromosomes: Collection[str] = ()
    allele_source: AlleleSource = "list"
    #: The row and the last position of each block of reference calls in a gVCF.
    reference_blocks: IntArray = field(default_factory=lambda: np.empty((0, 2), np.int64))


class RowBuffer:
    """Packed rows and their variants, in the same order."""

    def __init__(self, name: object, file: IO[bytes]) -> None:
        self.snp_table, self._file = VariantTable(escape_surrogates(name)), file
        #: The chromosomes of the file's skipped SNPs, which also identify the species.
        self.chromosomes: set[str] = set()
        self._multiallelic_rows, self._site_count = array("I"), 0

    def add_site(self, chrom: str, pos: int, id_: str, *pairs: tuple[str, str, bytes]) -> None:
        """Add a site's (a1, a2, row) tuples. More than one makes it multi-allelic."""
        if len(pairs) > 1:
            self._site_count += 1
            first_row = len(self.snp_table)
            self._multiallelic_rows.extend(range(first_row, first_row + len(pairs)))
        for a1, a2, row in pairs:
            self.snp_table.append(chrom, pos, id_, a1, a2)
            self._file.write(row)

    def finish(self, allele_source: AlleleSource) -> GenotypeRows:
        rows, extra_rows = map_file(self._file), np.array(self._multiallelic_rows, np.uint32)
        return GenotypeRows(
            self.snp_table, rows, extra_rows, self._site_count, self.chromosomes, allele_source
        )
