"""Reads a file of one record per site, which the core decodes: a VCF, a BCF or a BGEN."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from snpcore import _core
from snpcore.data.chromosomes import HUMAN_AUTOSOMES, MAX_AUTOSOMES, get_parent, normalize_name
from snpcore.data.dosages import log_threshold
from snpcore.data.row_buffer import AlleleSource, GenotypeRows
from snpcore.data.row_cache import DosageSource, pack_dosage_calls
from snpcore.data.temporary_files import map_file, open_temporary_file
from snpcore.data.variants import VariantTable
from snpcore.errors import SnpcoreError, escape_surrogates, wrap_os_error
from snpcore.io.request import ReadRequest
from snpcore.io.variant_filter import FULL_SPAN, VariantFilter
from snpcore.utils.arrays import ByteArray, Float32Array, IndexArray
from snpcore.utils.logging import log
from snpcore.utils.runner import Runner

#: The ranges of locations that an index selects, and the file's chromosomes.
IndexResult: TypeAlias = tuple[list[tuple[int, int]], list[str]]

#: The core's ploidy of the chromosomes that are not diploid. 0 means that it may vary.
_PLOIDIES = {"X": 0, "Z": 0, "Y": 1, "W": 1, "MT": 1}


@dataclass(frozen=True, kw_only=True)
class RecordHeader:
    """What the core needs from a header. A subclass adds the fields of its format."""

    n_samples: int
    #: The number of uncompressed bytes before the first record.
    length: int
    #: "none", "gzip" or "bgzf".
    compression: str = "none"
    #: What errors call a record, and the number of the first one.
    numbering: tuple[str, int] = ("record", 1)


@dataclass(frozen=True)
class SiteQuery:
    """The sites that the core must list, in the form that it takes."""

    variant_filter: VariantFilter | None
    autosomes: int | None
    ranges: list[tuple[int, int]] | None
    #: The chromosomes that the core has met, needed or not.
    chromosome_names: set[str] = field(default_factory=set)

    @property
    def ids(self) -> list[str]:
        return list(self.variant_filter.ids) if self.variant_filter else []

    @property
    def positions(self) -> list[int]:
        return list(self.variant_filter.positions) if self.variant_filter else []

    def describe_chromosome(self, name: str) -> tuple[list[tuple[int, int]], int]:
        self.chromosome_names.add(name)
        spans = self.variant_filter.get_spans(name) if self.variant_filter else [FULL_SPAN]
        # 24 is Y in humans and an autosome in cattle, so its ploidy is not assumed.
        counts = [self.autosomes] if self.autosomes else [HUMAN_AUTOSOMES, MAX_AUTOSOMES]
        ploidies = {_PLOIDIES.get(get_parent(normalize_name(name, x)), 2) for x in counts}
        return spans, ploidies.pop() if len(ploidies) == 1 else 0


@dataclass(frozen=True)
class RecordDecoder:
    file: _core.records.RecordFile
    #: The core holds one SNP at a time, so only the interval between progress reports matters.
    max_block_calls = 1 << 27

    def decode_calls(self, rows: IndexArray, threads: int | None) -> tuple[ByteArray, Float32Array]:
        return pack_dosage_calls(self.load_dosages(rows), threads)

    def load_dosages(self, rows: IndexArray) -> DosageSource:
        return self.file, rows


def read_records(
    request: ReadRequest,
    header: RecordHeader,
    runner: Runner,
    query_index: Callable[[_core.records.RecordFile], IndexResult | None],
    *,
    allele_source: AlleleSource,
    expected_count: int | None = None,
) -> GenotypeRows:
    """List the needed sites, through `query_index` if there is a filter and the file has an index.

    A VCF or BCF must be inflated to list them, so its calls are decoded in the same pass. A BGEN,
    whose header gives the `expected_count` of records, is decoded on demand.
    """
    path, threshold, is_lazy = request.path, request.hard_call_threshold, expected_count is not None
    table = VariantTable(escape_surrogates(path))
    with wrap_os_error(path), nullcontext() if is_lazy else open_temporary_file() as output:
        file = _core.records.RecordFile(path, table.name, header, threshold)
        ranges, names = (request.variant_filter and query_index(file)) or (None, [])
        query = SiteQuery(request.variant_filter, request.autosomes, ranges, set(names))
        sites = file.read_sites(runner, header, query, table, output.fileno() if output else None)
        packed_rows = map_file(output) if output else None
    if ranges is None and expected_count not in (None, sites["n_records"]):
        raise SnpcoreError(
            f"{path}, record {sites['n_records'] + 1}: expected the {expected_count:,} records "
            f"that the header declares, found {sites['n_records']:,}"
        )
    if n_calls := sites["n_zero_depth"]:
        log.warning(f"{path}: {n_calls:,} calls have a depth (DP) of 0, and are read as missing.")
    if sites["has_unknown_ploidy"]:
        log.warning(
            f"{path}: X, or a chromosome from 23 to 26, has DS without GT or GP, so its ploidy is "
            "ambiguous. Dosages are taken to run from 0 to 2; if males' end at 1, include GT."
        )
    has_dosages, qualities = is_lazy or sites["has_dosages"], table.qualities
    if has_dosages and not is_lazy:
        qualities = np.pad(qualities, (0, len(table) - len(qualities)), constant_values=np.nan)
        qualities = np.where(np.isnan(qualities), sites["qualities"], qualities)
    if has_dosages and threshold is not None:
        log_threshold(path, threshold)
    shape, decoder = (len(table), header.n_samples), RecordDecoder(file)
    return GenotypeRows(
        table,
        request.create_row_source(shape, decoder, has_dosages, qualities, packed_rows),
        sites["multiallelic_rows"],
        sites["n_multiallelic_sites"],
        query.chromosome_names,
        allele_source,
        sites["reference_blocks"],
    )
