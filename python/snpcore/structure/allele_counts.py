"""Per-SNP genotype counts over all samples, regardless of status."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from snpcore import _core
from snpcore.data.chromosomes import is_autosome
from snpcore.data.dosages import iter_dosage_arrays
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.utils.arrays import BoolArray, FloatArray, IntArray
from snpcore.utils.runner import Runner, create_runner

#: The minimum imputation r² of a SNP in the stages that need hard calls.
MIN_HARD_CALL_QUALITY = 0.8


@dataclass(frozen=True, eq=False)
class GenotypeCounts:
    """Per SNP, the number of called samples, and their sums of x and x² for x = a1 copies - 1."""

    n_called: FloatArray
    sums: FloatArray
    square_sums: FloatArray

    @classmethod
    def from_study(cls, study: Study, threads: int | None) -> Self:
        with create_runner(threads, "Counting") as runner:
            moments = _core.genotype.compute_moments(runner, study.packed, study.sample_indices)
        return cls(*moments.T)

    @classmethod
    def from_dosages(cls, study: Study, threads: int | None) -> Self:
        moments = np.empty((study.n_snps, 3))
        for snps, values in iter_dosage_arrays(study.packed, threads, "Summing dosages"):
            moments[snps] = _core.genotype.compute_dosage_moments(
                Runner(threads), values, study.sample_indices
            )
        return cls(*moments.T)

    @property
    def n_het(self) -> FloatArray:
        return self.n_called - self.square_sums

    @property
    def centered_mean(self) -> FloatArray:
        """Mean of (copies of a1 - 1). Swapping the alleles negates it exactly."""
        return self.sums / np.maximum(self.n_called, 1)

    @property
    def maf(self) -> FloatArray:
        return (self.n_called - np.abs(self.sums)) / 2 / np.maximum(self.n_called, 1)

    @property
    def expected_heterozygosity(self) -> FloatArray:
        """Probability of a heterozygote under Hardy-Weinberg equilibrium."""
        return (1 - self.centered_mean**2) / 2

    @property
    def sum_of_squares(self) -> FloatArray:
        return self.square_sums - self.n_called * self.centered_mean**2


def find_autosomes(study: Study) -> IntArray | None:
    """Return the indices of the SNPs not on X, Y or MT, or None if all SNPs are autosomal."""
    return study.find_snps(is_autosome)


def mask_well_imputed(study: Study) -> BoolArray:
    """Mask the SNPs whose likeliest genotypes can stand in for the true ones."""
    return study.packed.get_qualities() >= np.float32(MIN_HARD_CALL_QUALITY)


def count_heterozygotes(markers: Study, threads: int | None) -> FloatArray:
    """Return the rows (heterozygous calls, their expected number, calls), by sample."""
    weights = np.zeros((2, markers.n_snps, 4))
    weights[0, :, 1] = 1
    weights[1, :, :3] = GenotypeCounts.from_study(markers, threads).expected_heterozygosity[:, None]
    (n_hets, n_calls), (n_expected, _) = (
        _core.genotype.sum_weights(Runner(threads), markers.packed, x) for x in weights
    )
    return np.array([n_hets, n_expected, n_calls])[:, markers.sample_indices]


def require_genotypes(study: Study, snp_kind: str = "SNPs") -> None:
    if not (study.n_samples and study.n_snps):
        actual = f"{study.n_samples:,} and {study.n_snps:,}"
        raise SnpcoreError(f"{study.name}: expected samples and {snp_kind}, found {actual}")
