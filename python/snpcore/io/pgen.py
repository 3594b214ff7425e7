"""PLINK 2 binary files, through pgenlib. ALT is a1."""

import os
import struct
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from snpcore import _core
from snpcore.data.chromosomes import MAX_AUTOSOMES
from snpcore.data.dosages import log_threshold
from snpcore.data.row_buffer import GenotypeRows
from snpcore.data.row_cache import DosageSource, pack_dosage_calls
from snpcore.data.variants import VariantTable
from snpcore.errors import SnpcoreError, escape_surrogates, require_library, wrap_os_error
from snpcore.io.request import ReadRequest, ReadResult
from snpcore.utils.arrays import ByteArray, Float32Array, IndexArray
from snpcore.utils.runner import Runner

#: Small enough that the calls are packed while they are still in the CPU cache.
_CALLS_PER_READ = 1 << 19
#: The magic number, the storage mode, the two counts, and the widths of the index's fields.
_HEADER = struct.Struct("<2sB2IB")
_VARIANTS_PER_INDEX_BLOCK = 1 << 16
_DOSAGE_BITS = 0x60
#: Each thread's reader holds its own copy of the file's index.
_MAX_READERS = 8


@dataclass(frozen=True)
class PgenDecoder:
    request: ReadRequest
    n_samples: int
    #: The number of alleles of each variant in the file.
    allele_counts: IndexArray
    has_dosages: bool
    #: Each row's variant, its number of haploid samples, and its (a1, a2) if it is multi-allelic.
    variants: IndexArray
    haploid_counts: IndexArray
    allele_pairs: dict[int, list[int]]
    #: By process ID, since a forked process must not share its parent's file offsets.
    _idle_readers: dict[int, list[Any]] = field(default_factory=dict)
    max_block_calls = 1 << 23

    @property
    def _thread_count(self) -> int:
        return min(self.request.thread_count, _MAX_READERS)

    def decode_calls(self, rows: IndexArray, threads: int | None) -> tuple[ByteArray, Float32Array]:
        step = max(_CALLS_PER_READ // self.n_samples, 1)
        packer, qualities = _core.io.GenotypePacker(), np.ones(len(rows), np.float32)
        packed_rows = np.empty((len(rows), -(-self.n_samples // 4)), np.uint8)

        def decode_part(starts: list[int]) -> None:
            buffer = np.empty((step, self.n_samples), "f4" if self.has_dosages else "i1")
            for batch in (slice(start, start + step) for start in starts):
                values = self._read_rows(rows[batch], buffer[: len(rows[batch])])
                if self.has_dosages:
                    calls, qualities[batch] = pack_dosage_calls(self._wrap(rows[batch], values), 1)
                else:
                    calls = np.frombuffer(packer.pack_calls(values), np.uint8)
                packed_rows[batch] = calls.reshape(len(values), -1)

        # pgenlib and the core both release the GIL.
        starts, n_threads = np.arange(0, len(rows), step), self._thread_count
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(decode_part, (x.tolist() for x in np.array_split(starts, n_threads))))
        return packed_rows.ravel(), qualities

    def load_dosages(self, rows: IndexArray) -> DosageSource:
        values, n_threads = np.empty((len(rows), self.n_samples), "f4"), self._thread_count
        with ThreadPoolExecutor(n_threads) as pool:
            list(pool.map(self._read_rows, *(np.array_split(x, n_threads) for x in (rows, values))))
        return self._wrap(rows, values)

    def _wrap(self, rows: IndexArray, values: Float32Array) -> DosageSource:
        return values, self.haploid_counts[rows], self.request.hard_call_threshold

    def _read_rows(self, rows: IndexArray, output: NDArray[Any]) -> NDArray[Any]:
        """Fill `output` with copies of a1: dosages if it holds floats. Negative is missing."""
        if not len(rows):
            return output
        variants = self.variants[rows]
        # The multi-allelic rows are the last ones.
        n_biallelic = np.count_nonzero(self.allele_counts[variants] == 2)
        with self._open_reader(variants) as reader:
            if n_biallelic:
                read_list = reader.read_dosages_list if output.dtype == "f4" else reader.read_list
                read_list(variants[:n_biallelic], output[:n_biallelic])
            for index in range(n_biallelic, len(rows)):
                reader.read_alleles(variants[index], calls := np.empty(2 * self.n_samples, "i4"))
                n_a1, n_a2 = (
                    np.add(calls[::2] == allele, calls[1::2] == allele, dtype=np.int8)
                    for allele in self.allele_pairs[int(rows[index])]
                )
                output[index] = np.where(n_a1 + n_a2 == 2, n_a1, -1)
        return output

    @contextmanager
    def _open_reader(self, variants: IndexArray) -> Iterator[Any]:
        request, readers = self.request, self._idle_readers.setdefault(os.getpid(), [])
        try:
            try:
                reader = readers.pop()
            except IndexError:
                reader = self._create_reader()
            yield reader
            readers.append(reader)
        except RuntimeError as error:
            (reason,) = error.args
            reason = reason.decode(errors="replace") if isinstance(reason, bytes) else reason
            raise SnpcoreError(
                f"{request.path}, records {variants.min() + 1} to {variants.max() + 1}: expected a "
                f"valid .pgen for the {self.n_samples:,} samples of "
                f"{request.sample_path.name} and the {len(self.allele_counts):,} SNPs of "
                f"{request.variant_path.name}, found: {reason.strip()}"
            ) from error

    def _create_reader(self) -> Any:
        path, counts = self.request.path, self.allele_counts
        offsets = np.cumsum(np.append(0, counts), dtype=np.uintp) if counts.max() > 2 else None
        # Given the counts, pgenlib checks them against the file.
        return require_library("pgenlib", f"{path}: reading .pgen").PgenReader(
            os.fsencode(path), self.n_samples, len(counts), allele_idx_offsets=offsets
        )


def read_file(request: ReadRequest, runner: Runner) -> ReadResult:
    pvar, sample_file = request.variant_path, request.read_samples()
    file_table = VariantTable(escape_surrogates(pvar))
    with wrap_os_error(pvar):
        file_table.load_file(runner, pvar, is_pvar=True)
    if not len(file_table):
        raise SnpcoreError(f"{pvar}: expected SNPs, found none")
    rows, allele_counts = file_table.all_rows, file_table.count_alleles()
    if request.variant_filter:
        rows = rows[request.variant_filter.mask_rows(file_table, rows)]
    sites = rows[allele_counts[rows] > 2]
    table, variants, pairs = _expand_sites(file_table, rows[allele_counts[rows] == 2], sites)
    codes, names = table.encode_chromosomes(table.all_rows, request.autosomes or MAX_AUTOSOMES)
    is_x = np.array([name == "X" for name in names], bool)[codes]
    n_samples, n_males = len(sample_file.metadata.iid), np.sum(sample_file.metadata.sex == 1)
    has_dosages, haploid_counts = _detect_dosages(request.path), is_x * np.uint32(n_males)
    decoder = PgenDecoder(
        request.to_absolute(),
        n_samples,
        allele_counts,
        has_dosages,
        variants,
        haploid_counts,
        pairs,
    )
    if has_dosages and request.hard_call_threshold is not None:
        log_threshold(request.path, request.hard_call_threshold)
    return sample_file, GenotypeRows(
        table,
        request.create_row_source((len(table), n_samples), decoder, has_dosages, table.qualities),
        np.array(list(pairs), np.uint32),
        len(sites),
        file_table.run_names,
        # A .bim does not say which allele is the reference.
        "list" if pvar.suffix == ".bim" else "reference",
    )


def _expand_sites(
    file_table: VariantTable, biallelic_rows: IndexArray, sites: IndexArray
) -> tuple[VariantTable, IndexArray, dict[int, list[int]]]:
    """Append a row for each pair of alleles of the multi-allelic `sites` to `biallelic_rows`.

    Return their table, each row's variant in the file, and the allele indices of the new rows.
    """
    if len(biallelic_rows) == len(file_table):
        return file_table, biallelic_rows, {}
    table, variants, pairs = VariantTable(file_table.name), [], {}
    table.extend(file_table, biallelic_rows)
    columns = file_table.get_positions(sites).tolist(), *file_table.get_text_columns(sites)
    for site, pos, chrom, id_, alt, ref in zip(sites, *columns, strict=True):
        alleles = [ref, *alt.split(",")]
        for pair in _core.records.list_allele_pairs(alleles):
            pairs[len(table)] = pair
            table.append(chrom, pos, id_, alleles[pair[0]], alleles[pair[1]])
            variants.append(site)
    return table, np.append(biallelic_rows, np.array(variants, np.uint32)), pairs


def _detect_dosages(path: Path) -> bool:
    """Look for dosages in the record types of the header, which pgenlib does not expose."""
    with wrap_os_error(path), path.open("rb") as file:
        _, mode, n_variants, _, widths = _HEADER.unpack(file.read(12).ljust(_HEADER.size))
        # Modes 1 and 2 have only calls. Mode 16 has an index, whose 4-bit types cannot be dosages.
        if mode != 16 or widths & 12 != 4:
            return mode not in (1, 2, 16)
        starts = range(0, n_variants, _VARIANTS_PER_INDEX_BLOCK)
        file.seek(8 * len(starts), os.SEEK_CUR)
        for start in starts:
            size = min(n_variants - start, _VARIANTS_PER_INDEX_BLOCK)
            if (np.frombuffer(file.read(size), np.uint8) & _DOSAGE_BITS).any():
                return True
            # Skip the record lengths, the allele counts and the flags of provisional alleles.
            n_flag_bytes = -(-size // 8) * (widths >> 6 == 3)
            file.seek(size * (1 + widths % 4 + (widths >> 4) % 4) + n_flag_bytes, os.SEEK_CUR)
    return False
