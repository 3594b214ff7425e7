"""Correlation between distant markers, which shows both ancestry and relatedness.

For unlinked SNPs the expected `n r² - 1` is the mean, over the samples, of a sample's sum of
squared genetic correlations with all the others. It is 0.25 for each full sibling.
"""

import numpy as np

from snpcore.data.study import Study
from snpcore.structure.genotype_matrix import normalize_rows, standardize_calls
from snpcore.structure.marker_panel import select_evenly_spaced
from snpcore.structure.segments import Segments
from snpcore.utils.arrays import Float32Array, FloatArray
from snpcore.utils.runner import limit_blas_threads

#: With this many markers, a mean `n r² - 1` of 0.035 is significant. Less relatedness than that
#: inflates lambda by under 0.04.
N_MARKERS = 256
_MIN_Z = 4.5
#: The count of independent SNPs ignores this many components, which may be ancestry or families.
_N_IGNORED_COMPONENTS = 10
_MAX_COUNTED_SAMPLES = 2000


def is_correlated(
    markers: Study, threads: int | None, covariates: FloatArray | None = None
) -> bool:
    """Test whether the unlinked `markers` are correlated, after regression on `covariates`."""
    segments = Segments.from_markers(_select_markers(markers))
    calls, n_samples = standardize_calls(segments.markers, threads), markers.n_samples
    n_parameters = 1
    if covariates is not None:
        basis = np.linalg.qr(covariates - covariates.mean(axis=0)).Q.astype(np.float32)
        calls, n_parameters = normalize_rows(calls - calls @ basis @ basis.T), 1 + basis.shape[1]
    membership = segments.assign_snps(segments.markers) == np.arange(len(segments))[:, None]
    indicators, is_unlinked = membership.astype(np.float32), segments.mask_unlinked()
    r2_sums = indicators @ (calls @ calls.T) ** 2 @ indicators.T
    # Each sample's own term of r² is no evidence, and varies with inbreeding and missing calls.
    square_sums, sizes = indicators @ calls**2, membership.sum(axis=1)
    excess = (
        r2_sums - square_sums @ square_sums.T - np.outer(sizes, sizes) * n_parameters / n_samples**2
    )
    # LD within the segments makes the terms dependent.
    ld_sums = np.maximum(np.diag(excess), 0) + sizes
    variance = 4 * np.outer(ld_sums, ld_sums)[is_unlinked].sum()
    return bool(n_samples * excess[is_unlinked].sum() > _MIN_Z * np.sqrt(variance))


@limit_blas_threads()
def count_independent_snps(markers: Study, threads: int | None) -> float:
    """Estimate the effective number of independent `markers`, from their LD within chromosomes."""
    n_components = min(_N_IGNORED_COMPONENTS, markers.n_samples // 10, markers.n_snps // 10)
    if not n_components:
        return markers.n_snps
    samples = select_evenly_spaced(markers.n_samples, _MAX_COUNTED_SAMPLES)
    subset = _select_markers(markers).subset(samples)
    calls = standardize_calls(subset, threads)
    codes = subset.encode_chromosomes()[0]
    is_linked = (codes[:, None] == codes) & ~np.eye(len(codes), dtype=bool)

    def compute_count(covariance: Float32Array, n_removed: int) -> float:
        variances = np.maximum(np.diag(covariance), 1e-6)
        r2 = (covariance**2 / np.outer(variances, variances))[is_linked]
        # Sampling error, and the correlation that removing components induces.
        bias = 1 / (len(samples) - 1 - n_removed)
        bias += n_removed / len(codes) / (len(codes) - n_removed)
        return float(1 / (1 / markers.n_snps + max((r2 - bias).sum(), 0) / len(codes) ** 2))

    covariance = calls @ calls.T
    if (count := compute_count(covariance, 0)) > markers.n_snps / 2 or count > 1000:
        return count
    values, vectors = (x[..., :-n_components] for x in np.linalg.eigh(covariance))
    # The remainder counts only as far as it makes up the genotypes. In one LD block it is noise.
    fraction = float(values.sum() / np.trace(covariance))
    return max(count, fraction**2 * compute_count(vectors * values @ vectors.T, n_components))


def _select_markers(markers: Study) -> Study:
    return markers.subset(snps=select_evenly_spaced(markers.n_snps, N_MARKERS))
