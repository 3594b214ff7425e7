"""Genetic sex, inferred from the heterozygosity of chromosome X."""

from dataclasses import dataclass

import numpy as np

from snpcore.data.study import Study
from snpcore.structure.allele_counts import count_heterozygotes
from snpcore.structure.marker_correlation import count_independent_snps
from snpcore.structure.marker_panel import select_common_snps, select_reliable_snps
from snpcore.utils.arrays import BoolArray, FloatArray, Int8Array
from snpcore.utils.robust import estimate_upper_sd

MALE, FEMALE = 1, 2

_MAX_X_SNPS, _N_AUTOSOMAL_SNPS = 8192, 1024
#: With fewer independent SNPs, or expected heterozygotes, a female is often homozygous throughout.
_MIN_INDEPENDENT_SNPS, _MIN_EXPECTED_HETS = 15, 8
#: The relative heterozygosity at which the two clusters are first split.
_INITIAL_SPLIT = 0.4
#: A female is at least this fraction of the way from the males' median to the females'. A male is
#: less, and within this many SDs of the males.
_FEMALE_FRACTION, _MAX_MALE_Z = 0.25, 4
#: A sample with a lower relative heterozygosity of the autosomes is too inbred to be called male.
_MIN_AUTOSOMAL_HETEROZYGOSITY = 0.5
#: If more of the recorded sexes are contradicted, the fault is in the coding and not in samples.
_MAX_MISMATCH_FRACTION, _MIN_MISCODED_COUNT = 1 / 3, 3


@dataclass(frozen=True, eq=False)
class SexInference:
    """Each array has a value for each sample. A sex is 1 (male), 2 (female) or 0 (unknown)."""

    recorded_sex: Int8Array
    inferred_sex: Int8Array
    #: Heterozygous calls on X over their expected number in a female, or NaN.
    heterozygosity: FloatArray

    @property
    def is_mismatch(self) -> BoolArray:
        return mask_contradictions(self.recorded_sex, self.inferred_sex)

    @property
    def is_miscoded(self) -> bool:
        """Whether so many samples mismatch that the sex column or the coding of X is at fault."""
        n_compared, n_mismatches = (
            np.bincount(self.recorded_sex[mask], minlength=3)[1:]
            for mask in (self.inferred_sex > 0, self.is_mismatch)
        )
        is_excessive = n_mismatches.sum() > _MAX_MISMATCH_FRACTION * n_compared.sum()
        # Where an autosome is taken for X, every male mismatches, however few there are.
        is_systematic = (2 * n_mismatches > n_compared) & (n_mismatches >= _MIN_MISCODED_COUNT)
        return bool(
            is_systematic.any() or (is_excessive and n_mismatches.sum() >= _MIN_MISCODED_COUNT)
        )

    @property
    def completed_sex(self) -> Int8Array:
        """The recorded sex, with the inferred one where it is unknown."""
        return np.where(self.recorded_sex > 0, self.recorded_sex, self.inferred_sex)

    @property
    def stratum_codes(self) -> Int8Array:
        """Codes within which X does not depend on sex, or 0 where they are unknown."""
        codes = np.where(self.inferred_sex > 0, self.inferred_sex, self.recorded_sex)
        # If it is unclear which of the two is right, both are adjusted for.
        return codes + 2 * self.recorded_sex if self.is_miscoded else codes


def mask_contradictions(recorded_sex: Int8Array, inferred_sex: Int8Array) -> BoolArray:
    """Mask the samples for which both codes are known, and differ."""
    return np.asarray(recorded_sex * inferred_sex == MALE * FEMALE)


def infer_sex(study: Study, threads: int | None) -> SexInference:
    """Learn the clusters of males and females, and assign the samples that are clearly in one."""
    inferred_sex, ratios = np.zeros(study.n_samples, np.int8), np.full(study.n_samples, np.nan)
    result = SexInference(study.sex, inferred_sex, ratios)
    if study.find_snps("X".__ne__) is None:
        return result
    markers = study.subset(snps=study.mask_chromosomes("X".__eq__))
    markers = select_reliable_snps(markers, threads, _MAX_X_SNPS)
    if not markers.n_snps or count_independent_snps(markers, threads) < _MIN_INDEPENDENT_SNPS:
        return result
    n_hets, n_expected, _ = count_heterozygotes(markers, threads)
    np.divide(n_hets, n_expected, out=ratios, where=n_expected >= _MIN_EXPECTED_HETS)
    is_low, is_high = ratios <= _INITIAL_SPLIT, ratios > _INITIAL_SPLIT
    male_median = np.median(ratios[is_low]) if is_low.any() else 0
    female_median = np.median(ratios[is_high]) if is_high.any() else 1
    boundary = male_median + _FEMALE_FRACTION * (female_median - male_median)
    # Males' heterozygotes are errors or pseudoautosomal. The root of a Poisson count has SD 0.5.
    deviations = np.sqrt(n_hets) - np.sqrt(male_median * n_expected)
    sd = estimate_upper_sd(deviations[is_low]) if is_low.any() else 0
    is_like_males = deviations <= _MAX_MALE_Z * max(sd, 0.5)
    inferred_sex[is_like_males & (ratios < boundary) & ~_mask_inbred(study, threads)] = MALE
    inferred_sex[(~is_like_males | is_high) & (ratios >= boundary)] = FEMALE
    return result


def _mask_inbred(study: Study, threads: int | None) -> BoolArray:
    markers = select_common_snps(study, threads, _N_AUTOSOMAL_SNPS)
    n_hets, n_expected, _ = count_heterozygotes(markers, threads)
    return np.asarray(n_hets < _MIN_AUTOSOMAL_HETEROZYGOSITY * n_expected)
