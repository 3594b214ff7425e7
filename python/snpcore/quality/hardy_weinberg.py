"""Departures from Hardy-Weinberg equilibrium that are no sign of genotyping error."""

from statistics import NormalDist

import numpy as np

from snpcore.data.study import Study
from snpcore.structure.genotype_matrix import StandardizedMatrix
from snpcore.structure.kinship import KinshipPairs
from snpcore.structure.marker_panel import select_reliable_snps
from snpcore.structure.pca import compute_ancestry_pcs, get_pc_scores
from snpcore.utils.arrays import BoolArray, FloatArray, IntArray
from snpcore.utils.robust import estimate_robust_sd

#: The likeliest genotypes of a SNP with a lower imputation r² are biased.
_MIN_TESTED_QUALITY = 0.99
#: The typical inbreeding coefficient comes from up to this many SNPs, and needs the second number.
_MAX_REFERENCE_SNPS, _MIN_REFERENCE_SNPS = 2048, 20
#: Its causes are allowed for if it shifts the test of the median SNP by this many standard errors.
#: Some SNPs differ between populations by ten times as much.
_MIN_SHIFT_Z = 0.2


def mask_explained_failures(
    study: Study, failures: IntArray, threshold: float, threads: int | None
) -> BoolArray:
    """Mask the SNPs at `failures` that are imputed, or whose deficit of heterozygotes is expected.

    `study` has the tested samples. Inbreeding lowers the heterozygosity of every SNP, and a mixture
    of populations that of the SNPs whose frequencies differ (the Wahlund effect).
    """
    failed_snps = study.subset(snps=failures)
    is_imputed = failed_snps.packed.get_qualities() < _MIN_TESTED_QUALITY
    reference = select_reliable_snps(study, threads, _MAX_REFERENCE_SNPS)
    if reference.n_snps < _MIN_REFERENCE_SNPS:
        return is_imputed
    reference_matrix, standard_error = StandardizedMatrix(reference, threads), study.n_samples**-0.5
    if np.median(_compute_inbreeding(reference_matrix)) < _MIN_SHIFT_Z * standard_error:
        return is_imputed
    scores = get_pc_scores(compute_ancestry_pcs(reference, KinshipPairs.create_empty(), threads))
    coefficients = _compute_inbreeding(reference_matrix, scores)
    max_z = -NormalDist().inv_cdf(max(threshold / 2, 1e-300))
    limit = np.median(coefficients) + max_z * max(estimate_robust_sd(coefficients), standard_error)
    matrix = StandardizedMatrix(failed_snps, threads)
    is_deficit = _compute_inbreeding(matrix) > 0
    return np.asarray(is_imputed | (is_deficit & (_compute_inbreeding(matrix, scores) <= limit)))


def _compute_inbreeding(matrix: StandardizedMatrix, scores: FloatArray | None = None) -> FloatArray:
    """Return each SNP's F: 1 minus its heterozygotes over their expected number.

    The variance of the genotypes that the ancestry `scores` explain lowers that number by its half.
    """
    counts = matrix.counts
    n_expected = counts.n_called * counts.expected_heterozygosity
    if scores is not None:
        n_expected -= counts.n_called * (matrix.compute_slopes(scores) ** 2).sum(axis=1) / 2
    return 1 - counts.n_het / np.maximum(n_expected, 1e-9)
