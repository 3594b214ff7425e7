"""Excess heterozygosity, which shows contamination, judged against each sample's own ancestry."""

from dataclasses import dataclass

import numpy as np

from snpcore.data.study import Study
from snpcore.structure.allele_counts import count_heterozygotes
from snpcore.structure.genotype_matrix import StandardizedMatrix
from snpcore.structure.ld import compute_pair_ld
from snpcore.structure.ld_pruning import get_genome_order
from snpcore.structure.marker_panel import select_common_snps
from snpcore.structure.pca import get_pc_scores
from snpcore.structure.sample_structure import SampleStructure
from snpcore.utils.arrays import BoolArray, FloatArray
from snpcore.utils.robust import estimate_robust_sd, estimate_upper_sd

#: An excess must pass all three: a fraction, SDs of the samples, and SDs of sampling error.
_MIN_EXCESS, _MIN_Z, _MIN_SAMPLING_Z = 0.05, 4.0, 5.0
#: The samples are inbred if their median has at most this fraction of the expected heterozygotes.
_MAX_INBRED_RATIO = 0.8
#: Above this relative SD, as in a closed pedigree, haplotypes are checked too.
_MAX_OUTBRED_SD = 0.04
#: That check needs this many adjacent pairs of SNPs with this r².
_MIN_PAIRS, _MIN_PAIR_R2 = 200, 0.9
#: A sample fails it if it exceeds the median by this fraction of the pairs, and this many SDs.
_MIN_BROKEN_RATE, _MIN_BROKEN_Z = 0.03, 6


@dataclass(frozen=True, eq=False)
class Heterozygosity:
    """Each array has a value for each sample."""

    #: The fraction of calls at common autosomal SNPs that are heterozygous.
    rate: FloatArray
    #: The rate over that of the median sample of the same ancestry, minus 1.
    excess: FloatArray
    #: The largest excess that admixture and chance explain.
    limit: FloatArray


def compute_heterozygosity(structure: SampleStructure) -> Heterozygosity:
    """Compare each sample with the allele frequencies that its ancestry components predict."""
    markers = select_common_snps(structure.study, structure.threads)
    n_hets, n_expected, n_calls = count_heterozygotes(markers, structure.threads)
    matrix = StandardizedMatrix(markers, structure.threads)
    ancestry_factors, allowances = _predict_from_ancestry(matrix, get_pc_scores(structure.ancestry))
    # One more call of each kind keeps the ratio of a sample with almost no calls near 1.
    ratios = (n_hets + 1) / (n_expected * ancestry_factors + 1)
    center = float(np.median(ratios))
    # Among inbred lines, an outbred sample is not contaminated.
    reference = center if center > _MAX_INBRED_RATIO else 1.0
    # Inbreeding lengthens only the lower tail, so the SD comes from the upper half.
    sd = estimate_upper_sd(ratios) / reference
    rates = n_hets / np.maximum(n_calls, 1)
    sampling_sds = np.sqrt((1 - n_expected / np.maximum(n_calls, 1)) / (n_expected + 1))
    limits = np.maximum(_MIN_SAMPLING_Z * sampling_sds, _MIN_EXCESS) + allowances
    limits = np.maximum(limits, _MIN_Z * sd)
    if sd > _MAX_OUTBRED_SD:
        limits[_mask_broken_haplotypes(markers, structure.threads)] = 0
    return Heterozygosity(rates, ratios / reference - 1, limits)


def _mask_broken_haplotypes(markers: Study, threads: int | None) -> BoolArray:
    """Mask the samples that are often heterozygous at only one of two SNPs in near-perfect LD.

    Contamination does that, and inbreeding and crossing do not. Another ancestry can too, so this
    is used only where those make the heterozygosity itself too variable.
    """
    order = get_genome_order(markers)
    pairs = np.column_stack([order[:-1], order[1:]])
    pairs = pairs[compute_pair_ld(markers, pairs, threads)[:, 0] >= _MIN_PAIR_R2]
    if len(pairs) < _MIN_PAIRS:
        return np.zeros(markers.n_samples, bool)
    rates = np.zeros(markers.n_samples)
    for batch in np.array_split(pairs, len(pairs) // _MIN_PAIRS):
        first, second = (markers.subset(snps=snps).to_numpy(threads=threads) for snps in batch.T)
        is_broken = ((first == 1) != (second == 1)) & (np.minimum(first, second) >= 0)
        rates += is_broken.sum(axis=1) / len(pairs)
    margin = max(_MIN_BROKEN_Z * estimate_robust_sd(rates), _MIN_BROKEN_RATE)
    return np.asarray(rates > np.median(rates) + margin)


def _predict_from_ancestry(
    matrix: StandardizedMatrix, scores: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return each sample's relative expected heterozygosity, and its allowance for admixture.

    The allowance is its excess if its two parents differed as much as is possible on one component.
    With the mean dosage `1 + mean + loadings @ scores`, the expectation is quadratic in `scores`.
    """
    n_samples, counts = len(scores), matrix.counts
    loadings = matrix.compute_slopes(scores)
    total = 2 * counts.expected_heterozygosity.sum()
    products = loadings.T @ loadings / total
    factors = 1 - scores @ (2 * counts.centered_mean @ loadings / total)
    factors -= np.einsum("ij,jk,ik->i", scores, products, scores)
    # A sample's own genotypes are among those fitted, which lowers its expected heterozygosity.
    leverages = np.minimum((scores**2).sum(axis=1) / n_samples, 1)
    factors = np.maximum(factors, 0.1) / (1 - leverages / 2)
    half_differences = np.minimum(scores - scores.min(axis=0), scores.max(axis=0) - scores)
    return factors, (half_differences**2 * np.diag(products)).max(axis=1, initial=0) / factors
