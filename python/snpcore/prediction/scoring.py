"""A table of genotype weights, and each sample's score under it."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from snpcore import _core
from snpcore.data.dosages import iter_dosage_arrays
from snpcore.data.packed import PackedGenotypes
from snpcore.data.study import Study
from snpcore.utils.arrays import BoolArray, FloatArray, IntArray
from snpcore.utils.runner import Runner, create_runner

STATES = ("0", "1", "2", "missing")

WEIGHT_COLUMNS = [f"weight_{state}" for state in STATES]

FREQUENCY_COLUMNS = [f"frequency_{state}" for state in STATES]

#: Permutation of the genotype states that exchanges a1 and a2.
_SWAPPED_STATES = [2, 1, 0, 3]


@dataclass(frozen=True, eq=False)
class Expert:
    """A linear score: an intercept, and per SNP a weight for each genotype state.

    The states are 0, 1 and 2 copies of a1, and a missing call.
    """

    intercept: float
    snps: pd.DataFrame
    #: SNP indices in the training study, which let validation skip matching. Not saved.
    training_indices: IntArray | None = None

    @property
    def weights(self) -> FloatArray:
        """Log-odds weights, of shape (SNPs, 4 states)."""
        return self.snps[WEIGHT_COLUMNS].to_numpy(np.float64)

    @property
    def variances(self) -> FloatArray:
        """Variance of each SNP's contribution to the score in the training samples."""
        frequencies, weights = self.snps[FREQUENCY_COLUMNS].to_numpy(np.float64), self.weights
        means = (frequencies * weights).sum(axis=1, keepdims=True)
        return np.asarray((frequencies * (weights - means) ** 2).sum(axis=1))

    def score(
        self,
        study: Study,
        indices: IntArray,
        is_swapped: BoolArray,
        usable_states: BoolArray,
        threads: int | None,
    ) -> tuple[FloatArray, IntArray]:
        """Return each sample's log-odds and number of usable calls.

        `indices`, `is_swapped` and `usable_states` are the fields of a `SnpMatch`.
        """

        def sum_weights(weights: FloatArray, is_selected: BoolArray) -> tuple[FloatArray, IntArray]:
            weights = np.ascontiguousarray(swap_alleles(weights, is_swapped)[is_selected])
            genotypes = study.packed.select(indices[is_selected])
            sum_function = _sum_dosage_weights if study.has_dosages else _sum_call_weights
            sums, call_counts = sum_function(genotypes, weights, threads)
            return sums[study.sample_indices], call_counts[study.sample_indices].astype(np.int64)

        sums, call_counts = sum_weights(self.weights * usable_states, indices >= 0)
        if (is_partial := (indices >= 0) & ~usable_states.all(axis=1)).any():
            unusable_counts = sum_weights(np.where(usable_states, 0.0, 1.0), is_partial)[0]
            call_counts -= unusable_counts.round().astype(np.int64)
        return self.intercept + sums, call_counts


def swap_alleles(values: FloatArray, is_swapped: BoolArray) -> FloatArray:
    """Exchange a1 and a2 in the rows `is_swapped` of the SNPs x states `values`."""
    return np.where(is_swapped[:, None], values[:, _SWAPPED_STATES], values)


def _sum_call_weights(
    genotypes: PackedGenotypes, weights: FloatArray, threads: int | None
) -> tuple[FloatArray, NDArray[np.uint64]]:
    with create_runner(threads, "Scoring") as runner:
        return _core.genotype.sum_weights(runner, genotypes, weights)


def _sum_dosage_weights(
    genotypes: PackedGenotypes, weights: FloatArray, threads: int | None
) -> tuple[FloatArray, NDArray[np.uint64]]:
    """Average each SNP's `weights` over the probabilities of its genotypes."""
    scores = np.zeros(genotypes.n_samples), np.zeros(genotypes.n_samples, np.uint64)
    for snps, values in iter_dosage_arrays(genotypes, threads, "Scoring"):
        scores = _core.genotype.add_dosage_weights(Runner(threads), values, weights[snps], scores)
    return scores
