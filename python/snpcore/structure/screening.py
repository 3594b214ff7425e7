"""A quick check that lets a single-SNP scan skip the search for ancestry and relatedness."""

import numpy as np

from snpcore import _core
from snpcore.data.study import Study
from snpcore.structure.allele_counts import find_autosomes
from snpcore.structure.marker_correlation import N_MARKERS
from snpcore.structure.marker_panel import MIN_MAF, select_evenly_spaced
from snpcore.structure.segments import Segments
from snpcore.utils.arrays import Float32Array
from snpcore.utils.runner import Runner

_MIN_SNPS, _MAX_SNPS = 8192, 32_768
#: Blocks of this many SNPs are left out near a chi-square above the limit, as likely true loci.
_BLOCK_SIZE, _MAX_CHI2 = 16, 15
#: The mean chi-square is inflated if it exceeds 1 by this much, and by this many standard errors.
_MAX_INFLATION, _MAX_INFLATION_Z = 0.02, 2.5
_MAX_CORRELATION_Z = 3.5


def needs_structure_search(study: Study, threads: int | None) -> bool:
    """Return False if distant SNPs are uncorrelated, and the trend tests show no inflation.

    The correlation misses ancestry with an Fst below about 0.005, which the search finds. Such
    ancestry matters only if it inflates the tests. Status thus decides only whether to search.
    """
    study = study.subset(snps=find_autosomes(study))
    n_snps = int(np.clip(study.n_snps // 16, _MIN_SNPS, _MAX_SNPS))
    study = study.subset(snps=select_evenly_spaced(study.n_snps, n_snps))
    counts = np.ascontiguousarray(study.counts(threads=threads)[:, :3].T, np.float32)
    sizes, sums = counts.sum(axis=1), counts[:, 2] - counts[:, 0]
    n_called, total = np.maximum(sizes[0] + sizes[1], 1), sums[0] + sums[1]
    variance = (n_called - counts[0, 1] - counts[1, 1]) / n_called - (total / n_called) ** 2
    variance *= sizes[0] * sizes[1] / n_called
    snps = np.flatnonzero((np.abs(total) <= (1 - 2 * MIN_MAF) * n_called) & (variance > 0))
    if len(snps) < 4 * N_MARKERS:
        return True
    chi2 = (sums[1] - total * sizes[1] / n_called)[snps] ** 2 / variance[snps]
    snps = snps[select_evenly_spaced(len(snps), N_MARKERS)]
    call_rates = n_called[snps] / study.n_samples
    return _is_inflated(chi2) or _has_distant_ld(study.subset(snps=snps), call_rates, threads)


def _is_inflated(chi2: Float32Array) -> bool:
    """Test the mean of `chi2` away from the loci, since ancestry raises it everywhere."""
    blocks = chi2[: len(chi2) // _BLOCK_SIZE * _BLOCK_SIZE].reshape(-1, _BLOCK_SIZE)
    is_near_locus = np.convolve(blocks.max(axis=1) > _MAX_CHI2, np.ones(3), "same") > 0
    if is_near_locus.mean() > 0.5:
        return True
    means = blocks[~is_near_locus].mean(axis=1)
    standard_error = means.std() / np.sqrt(len(means))
    return bool(means.mean() > 1 + max(_MAX_INFLATION, _MAX_INFLATION_Z * standard_error))


def _has_distant_ld(markers: Study, call_rates: Float32Array, threads: int | None) -> bool:
    """Approximate `is_correlated` by bit counting, without expanding the genotypes.

    It has more false positives, since it allows for neither inbreeding nor LD.
    """
    segments = Segments.from_markers(markers)
    indices = segments.assign_snps(markers)
    is_unlinked = segments.mask_unlinked()[indices][:, indices]
    r2 = _core.structure.compute_ld_matrix(
        Runner(threads), markers.packed, markers.sample_indices, False
    )
    df = np.outer(call_rates, call_rates) * markers.n_samples - 1
    chi2 = np.nan_to_num(r2.reshape(df.shape) * df)[is_unlinked]
    # The matrix holds each pair twice.
    return bool(chi2.mean() > 1 + _MAX_CORRELATION_Z * np.sqrt(4 / len(chi2)))
