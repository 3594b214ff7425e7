"""Imputation of missing calls from ancestry or covariates."""

from dataclasses import replace

import numpy as np

from snpcore import _core
from snpcore.data.packed import PackedGenotypes
from snpcore.data.study import Study
from snpcore.data.temporary_files import map_file, open_temporary_file
from snpcore.utils.arrays import BoolArray, Float32Array, FloatArray

_BATCH_CALLS = 1 << 22
_N_ROUNDS = 5


def impute_by_regression(values: Float32Array, is_missing: BoolArray, basis: Float32Array) -> None:
    """Set the missing `values` of each row to their fit on the orthonormal rows of `basis`."""
    for _ in range(_N_ROUNDS if is_missing.any() else 0):
        np.copyto(values, values @ basis.T @ basis, where=is_missing)


def impute_markers(markers: Study, scores: FloatArray, threads: int | None) -> Study:
    """Draw each missing call from the allele frequency that the components `scores` predict.

    The result has new rows, so only its genotypes are valid, and not its variant table.
    """
    basis = np.linalg.qr(np.column_stack([np.ones(len(scores)), scores])).Q.astype(np.float32)
    rng, batch_size = np.random.default_rng(0), max(_BATCH_CALLS // markers.packed.n_samples, 1)
    with open_temporary_file() as file:
        for snps in np.array_split(np.arange(markers.n_snps), -(-markers.n_snps // batch_size)):
            calls = markers.subset(snps=snps).to_numpy(threads=threads).T
            is_missing = calls < 0
            # Counting the minor allele makes the draws independent of allele order.
            values = np.where(is_missing, 0, calls - 1).astype(np.float32)
            values *= np.where(values.sum(axis=1, keepdims=True) > 0, -1, 1)
            impute_by_regression(values, is_missing, basis.T)
            frequencies = (values[is_missing] + 1) / 2
            values[is_missing] = (rng.random((2, len(frequencies))) < frequencies).sum(axis=0) - 1
            stored_calls = np.full((len(snps), markers.packed.n_samples), -1, np.int8)
            stored_calls[:, markers.sample_indices] = values + 1
            file.write(_core.io.GenotypePacker().pack_calls(stored_calls))
        rows = np.arange(markers.n_snps, dtype=np.uint32)
        return replace(
            markers, packed=PackedGenotypes((map_file(file),), markers.packed.n_samples, rows)
        )
