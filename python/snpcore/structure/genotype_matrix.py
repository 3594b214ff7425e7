"""The standardized genotype matrix, as a linear operator."""

from itertools import count

import numpy as np

from snpcore import _core
from snpcore.data.study import Study
from snpcore.structure.allele_counts import GenotypeCounts
from snpcore.structure.eigensolver import compute_top_eigenpairs
from snpcore.utils.arrays import Float32Array, FloatArray, IndexArray, Int8Array
from snpcore.utils.runner import Runner


class StandardizedMatrix:
    """The genotype matrix, with each SNP centered and scaled by its allele frequency."""

    def __init__(self, study: Study, threads: int | None) -> None:
        self.study, self.threads = study, threads
        self.counts = GenotypeCounts.from_study(study, threads)
        self.means = self.counts.centered_mean.astype(np.float32)
        maf = self.counts.maf
        variances = np.where(maf > 0, 2 * maf * (1 - maf), np.inf)
        n_polymorphic = int(np.count_nonzero(maf))
        #: Each SNP's weight in the genetic relationship matrix (GRM).
        self.weights = (1 / variances / max(n_polymorphic, 1)).astype(np.float32)[:, None]

    def transpose_matmul(self, vectors: Float32Array) -> Float32Array:
        """Return G.T @ `vectors`, one row per SNP, for the centered genotype matrix G."""
        runner, calls, samples = Runner(self.threads), self.study.packed, self.study.sample_indices
        return _core.genotype.transpose_matmul(runner, calls, samples, self.means, vectors)

    def matmul(self, vectors: Float32Array, samples: IndexArray) -> Float32Array:
        """Return G @ `vectors` for the stored `samples`, which need not be those of the study."""
        runner, calls = Runner(self.threads), self.study.packed
        return _core.genotype.matmul(runner, calls, samples, self.means, vectors)

    def compute_slopes(self, scores: FloatArray) -> FloatArray:
        """Regress each SNP on the uncorrelated `scores`, which have mean 0 and variance 1."""
        sums = self.transpose_matmul(np.ascontiguousarray(scores, np.float32))
        return sums / np.maximum(self.counts.n_called, 1)[:, None]

    def compute_sample_moments(self, samples: IndexArray) -> tuple[FloatArray, FloatArray]:
        """Return the GRM's diagonal and the call rate of each of the stored `samples`."""
        squares = (np.arange(-1.0, 2) - self.means[:, None]) ** 2 * self.weights
        weights = np.pad(squares, [(0, 0), (0, 1)])
        sums, n_calls = _core.genotype.sum_weights(Runner(self.threads), self.study.packed, weights)
        return sums[samples], np.maximum(n_calls[samples], 1) / self.study.n_snps

    def compute_eigenpairs(
        self, runner: Runner, n: int, tolerance: float, max_steps: int
    ) -> tuple[FloatArray, Float32Array]:
        """Compute the top `n` eigenpairs of the GRM, or fewer if its rank is lower."""
        step_counter = count()

        def apply_matrix(vectors: Float32Array) -> Float32Array:
            runner.report_progress(next(step_counter), max_steps)
            loadings = self.transpose_matmul(vectors) * self.weights
            return self.matmul(loadings, self.study.sample_indices)

        size = self.study.n_samples
        values, vectors = compute_top_eigenpairs(
            apply_matrix, size, min(n, size), tolerance, max_steps
        )
        is_positive = values > 1e-6 * values[0] + 1e-4
        return values[is_positive], vectors[:, is_positive]


def standardize_calls(study: Study, threads: int | None) -> Float32Array:
    """Return a dense row for each SNP, with mean 0 and norm 1. A missing call is 0."""
    return encode_calls(study.to_numpy(threads=threads).T)


def encode_calls(calls: Int8Array | Float32Array) -> Float32Array:
    """Center and normalize each row of `calls` or dosages. A missing one (-1) becomes 0."""
    is_called = calls >= 0
    # The values -1, 0 and 1 make swapping the alleles negate a row exactly.
    values = ((calls - 1) * is_called).astype(np.float32)
    n_called = np.maximum(np.count_nonzero(is_called, axis=1), 1).astype(np.float32)
    values -= (values.sum(axis=1) / n_called)[:, None]
    values *= is_called
    return normalize_rows(values)


def encode_dominance(calls: Int8Array) -> Float32Array:
    """Like `encode_calls`, for the part of heterozygosity that is orthogonal to the dosage."""
    dosages, values = encode_calls(calls), encode_calls(np.where(calls < 0, calls, calls == 1))
    dosages *= np.einsum("ij,ij->i", values, dosages)[:, None]
    values -= dosages
    return values


def normalize_rows(values: Float32Array) -> Float32Array:
    """Scale each nonzero row of `values` to norm 1, in place."""
    values /= np.sqrt(np.maximum(np.einsum("ij,ij->i", values, values), 1e-12))[:, None]
    return values
