"""Principal component analysis (PCA) of genotypes, and selection of ancestry components."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.structure.allele_counts import find_autosomes, require_genotypes
from snpcore.structure.close_relatives import find_close_relatives
from snpcore.structure.genotype_matrix import StandardizedMatrix
from snpcore.structure.kinship import KinshipPairs
from snpcore.structure.marker_correlation import count_independent_snps
from snpcore.structure.marker_panel import select_marker_panel
from snpcore.utils.arguments import check_argument_types, check_integer
from snpcore.utils.arrays import BoolArray, Float32Array, FloatArray
from snpcore.utils.runner import create_runner, limit_blas_threads

if TYPE_CHECKING:
    import pandas as pd

MAX_COMPONENTS, _MAX_ANCESTRY_PCS = 100, 10
#: The held-out statistic is a median over this many contiguous segments, so that one LD block
#: cannot dominate it.
_N_SEGMENTS = 8
#: A window of this many markers is a long-range LD region if its mean squared loading exceeds the
#: median window's by this factor.
_REGION_WINDOW, _MAX_LOADING_RATIO = 33, 10
_MAX_REGION_ROUNDS = 5


@check_argument_types
def principal_components(
    study: Study, n: int | None = 10, *, thin: bool = True, threads: int | None = None
) -> "pd.DataFrame":
    """Compute principal components of the genotypes (PCA), to measure population structure.

    Genotypes are standardized by allele frequency, and a missing call is imputed with the mean.
    Status is not used. Time and memory are linear in the number of samples.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    n : int or None
        Number of components, at most 100.

        None returns only the components that reflect ancestry, from 0 to 10. They are estimated on
        unrelated samples and the first half of the genome, and kept if they also explain the second
        half. All samples are then projected onto them.
    thin : bool
        Use up to 16,384 common, LD-pruned autosomal SNPs instead of all autosomal SNPs.

        Long-range LD regions that would dominate a component are then left out, and each
        sample's scores are corrected for its call rate.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    DataFrame
        One row per sample: `fid`, `iid`, then `PC1`, `PC2` and so on, each with mean 0 and variance
        1. `attrs` holds `eigenvalues` and `n_snps`, the number of SNPs used.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(50, 50, 200)
    >>> snpcore.principal_components(study, 2).columns.tolist()
    ['fid', 'iid', 'PC1', 'PC2']
    """
    require_genotypes(study)
    select_panel = partial(select_marker_panel, study, threads)
    panel = select_panel() if thin else study.subset(snps=find_autosomes(study))
    if n is not None:
        return compute_top_pcs(panel, n, threads, is_thinned=thin)
    markers = panel if thin else select_panel()
    relatives = find_close_relatives(markers, count_independent_snps(markers, threads), threads)
    return compute_ancestry_pcs(panel, relatives.pairs, threads)


def get_pc_scores(components: "pd.DataFrame") -> FloatArray:
    """Return the samples x components matrix of a `principal_components` table."""
    return components.drop(columns=["fid", "iid"]).to_numpy(np.float64)


@limit_blas_threads()
def compute_top_pcs(
    panel: Study, n: int, threads: int | None, is_thinned: bool = True
) -> "pd.DataFrame":
    check_integer("n", n, 0, MAX_COMPONENTS)
    if n == 0:
        return _build_pc_table(panel, np.empty((panel.n_samples, 0)), np.empty(0))
    with create_runner(threads, "Principal components") as runner:
        for n_remaining_rounds in reversed(range(_MAX_REGION_ROUNDS if is_thinned else 1)):
            matrix = StandardizedMatrix(panel, threads)
            eigenvalues, vectors = matrix.compute_eigenpairs(runner, n, 1e-3, 40 + n // 2)
            if not n_remaining_rounds or not (is_region := _mask_regions(matrix, vectors)).any():
                break
            panel = panel.subset(snps=~is_region)
    if len(eigenvalues) < n:
        raise SnpcoreError(
            f"{panel.name}: {panel.n_samples:,} samples at {panel.n_snps:,} usable SNPs have "
            f"{len(eigenvalues)} principal components, fewer than the {n} requested"
        )
    scores = vectors / _compute_call_rates(matrix, panel) if is_thinned else vectors.astype(float)
    return _build_pc_table(panel, scores, eigenvalues)


@limit_blas_threads()
def compute_ancestry_pcs(
    panel: Study, relatives: KinshipPairs, threads: int | None
) -> "pd.DataFrame":
    """Estimate components on half of the genome, and keep those that replicate on the rest.

    Components due to noise or LD blocks do not replicate. Those due to relatives would, so only the
    unrelated samples are used for estimation, and all of `panel` is projected.
    """
    midpoint = panel.n_snps // 2
    if midpoint < 2 * _N_SEGMENTS:
        return compute_top_pcs(panel, 0, threads)
    unrelated_panel = panel.subset(relatives.select_unrelated_samples(panel.n_samples))
    training_matrix = StandardizedMatrix(unrelated_panel.subset(snps=np.arange(midpoint)), threads)
    matrix = StandardizedMatrix(unrelated_panel, threads)
    with create_runner(threads, "Ancestry") as runner:
        _, vectors = training_matrix.compute_eigenpairs(runner, _MAX_ANCESTRY_PCS, 1e-2, 10)
    sums = matrix.transpose_matmul(vectors)
    # Chi-square of each held-out SNP against each component. Its null expectation is 1.
    variances = matrix.counts.sum_of_squares / unrelated_panel.n_samples
    chi2 = (sums**2 / np.maximum(variances, 1e-9)[:, None])[midpoint:]
    test_chi2 = np.median([x.mean(0) for x in np.array_split(chi2, _N_SEGMENTS)], axis=0)
    # Inbreeding and missing calls change a sample's variance, and so that expectation.
    diagonal = matrix.compute_sample_moments(unrelated_panel.sample_indices)[0]
    test_chi2 /= diagonal @ vectors**2 / diagonal.mean()
    # The threshold adds five standard errors, and twice the excess of a component that loads on one
    # duplicate pair.
    is_ancestry = test_chi2 > 1 + 5 * np.sqrt(2 / len(chi2)) + 4 * (vectors**4).sum(0)
    loadings = sums[:, is_ancestry] * matrix.weights
    scores = matrix.matmul(loadings, panel.sample_indices) / _compute_call_rates(matrix, panel)
    # Orthonormalize the loadings, so that the singular values are those of the full study.
    cholesky = np.linalg.cholesky(loadings.T.astype(float) @ sums[:, is_ancestry])
    scores = np.linalg.solve(cholesky, (scores - scores.mean(0)).T).T
    left_vectors, singular_values, _ = np.linalg.svd(scores, full_matrices=False)
    return _build_pc_table(panel, left_vectors, singular_values**2)


def _compute_call_rates(matrix: StandardizedMatrix, panel: Study) -> FloatArray:
    """Return the column of factors by which missing calls shrink each sample's scores.

    Uncorrected, a component would follow status wherever missingness does.
    """
    return matrix.compute_sample_moments(panel.sample_indices)[1][:, None]


def _mask_regions(matrix: StandardizedMatrix, vectors: Float32Array) -> BoolArray:
    """Mask the long-range LD regions that dominate any of the components `vectors`.

    Adjusting for such a component would remove the association of every SNP in its region.
    """
    n_markers, window = matrix.study.n_snps, np.ones(_REGION_WINDOW)
    is_outlier = np.zeros(n_markers, bool)
    if n_markers < 8 * _REGION_WINDOW:
        return is_outlier
    for squares in (matrix.transpose_matmul(vectors) ** 2 * matrix.weights).T:
        sums = np.convolve(squares, window, "same")
        is_outlier |= sums > _MAX_LOADING_RATIO * np.median(sums)
    is_region = np.convolve(is_outlier, window, "same") > 0
    # Where regions cover most of the genome, as in a small pedigree, they are its structure.
    return np.asarray(is_region & (is_region.mean() < 0.5))


def _build_pc_table(panel: Study, vectors: FloatArray, eigenvalues: FloatArray) -> "pd.DataFrame":
    scores = (vectors - vectors.mean(0)) / vectors.std(0)
    extremes = scores[np.abs(scores).argmax(0), np.arange(len(eigenvalues))]
    columns = {f"PC{i}": column for i, column in enumerate((scores * np.sign(extremes)).T, 1)}
    table = panel.samples[["fid", "iid"]].assign(**columns)
    table.attrs = {"eigenvalues": eigenvalues.tolist(), "n_snps": panel.n_snps}
    return table
