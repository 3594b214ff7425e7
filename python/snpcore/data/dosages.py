"""Streams a study's dosages in blocks. A file without dosages supplies its hard calls."""

from collections.abc import Iterator

import numpy as np

from snpcore import _core
from snpcore.data.packed import PackedGenotypes
from snpcore.data.row_cache import DosageSource, RowCache
from snpcore.utils.arrays import Float32Array, IndexArray, IntArray
from snpcore.utils.logging import log
from snpcore.utils.runner import Runner, create_runner

#: The number of calls in a block that is held in memory.
_CALLS_PER_BLOCK = 1 << 22


def log_threshold(name: object, threshold: float) -> None:
    log.info(
        f"{name}: dosages within {threshold:g} of 0, 1 or 2 are calls, and the others are "
        "missing; hard_call_threshold= (--hard-call-threshold) changes that."
    )


def iter_dosage_sources(
    packed: PackedGenotypes, threads: int | None, label: str
) -> Iterator[tuple[IntArray, DosageSource]]:
    """Yield blocks in file order: the indices of their SNPs in `packed`, and their dosages."""
    n_completed, n_snps = 0, packed.n_snps
    with create_runner(threads, label) as runner:
        for source, indices, rows in packed.split_rows():
            cache = source if isinstance(source, RowCache) and source.has_dosages else None
            n_calls = cache.decoder.max_block_calls if cache else _CALLS_PER_BLOCK
            step, order = max(n_calls // packed.n_samples, 1), np.argsort(rows, kind="stable")
            for block in (order[start : start + step] for start in range(0, len(rows), step)):
                if cache:
                    cache.version.check_open_file()
                    yield indices[block], cache.decoder.load_dosages(rows[block])
                    cache.version.check_open_file()
                else:
                    yield indices[block], _convert_calls(packed.select(indices[block]), threads)
                n_completed += len(block)
                runner.report_progress(n_completed, n_snps)


def iter_dosage_arrays(
    packed: PackedGenotypes, threads: int | None, label: str
) -> Iterator[tuple[slice, Float32Array]]:
    """Yield consecutive SNPs, and their values as SNPs x (dosage, P(heterozygote)) x samples."""
    n_snps, step = packed.n_snps, max(_CALLS_PER_BLOCK // packed.n_samples, 1)
    with create_runner(threads, label) as runner:
        for start in range(0, n_snps, step):
            block = packed.select(np.arange(start, min(start + step, n_snps)))
            values = np.empty((block.n_snps, 2, packed.n_samples), np.float32)
            for indices, source in iter_dosage_sources(block, threads, label):
                values[indices] = _core.records.unpack_dosages(Runner(threads), source)
            yield slice(start, start + step), values
            runner.report_progress(start + step, n_snps)


def _convert_calls(packed: PackedGenotypes, threads: int | None) -> DosageSource:
    samples: IndexArray = np.arange(packed.n_samples, dtype=np.uint32)
    calls = _core.genotype.unpack_calls(Runner(threads), packed, samples)
    return calls.astype(np.float32), np.zeros(len(calls), np.uint32), None
