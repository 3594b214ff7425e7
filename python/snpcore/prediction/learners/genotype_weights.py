"""Naive Bayes genotype weights of the selected SNPs, averaged over genetic models.

Snp2Bin's binary coding suits the search, but loses about 20% of an additive SNP's information.
"""

import numpy as np

from snpcore import _core
from snpcore.regression.null_model import NullModel
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.utils.runner import Runner

#: Values of 0, 1 and 2 copies under the additive, dominant, recessive and heterozygous models.
_CODINGS = np.array([[0.0, 1, 2], [0, 1, 1], [0, 0, 1], [0, 1, 0]])
_CODING_PRIOR = np.array([6, 1, 1, 0.2])
#: Exponent of the likelihood. Selection by a binary coding's chi-square inflates the evidence for
#: that coding.
_TEMPERING = 0.6
#: A normal prior with SD 0.5 on the log odds ratio shrinks the weights of rare genotypes.
_PRIOR_PRECISION = 4.0


def compute_genotype_weights(
    null_model: NullModel, snp_indices: IntArray, threads: int | None
) -> FloatArray:
    """Return centered log-odds weights, pooled over strata, of shape (SNPs, 4 states).

    The weight of a missing call is 0.
    """
    runner, genotypes = Runner(threads), null_model.study.packed.select(snp_indices)
    # Shape: (strata, SNPs, genotypes, classes).
    tables = [_core.genotype.count_genotypes(runner, genotypes, x) for x in null_model.labels]
    counts = np.stack(tables)[:, :, :3].astype(np.float64)
    genotype_counts = counts.sum(axis=3)
    n_called = np.maximum(genotype_counts.sum(axis=2, keepdims=True), 1)
    case_fraction = counts[..., 1].sum(axis=2, keepdims=True) / n_called

    # Each coding's score statistic and its variance, as in the Cochran-Mantel-Haenszel test.
    score = (counts[..., 1] - genotype_counts * case_fraction).sum(axis=0) @ _CODINGS.T
    sum_squares = genotype_counts @ (_CODINGS**2).T - (genotype_counts @ _CODINGS.T) ** 2 / n_called
    precision = (case_fraction * (1 - case_fraction) * sum_squares).sum(axis=0) + _PRIOR_PRECISION
    effects = score / precision
    log_evidence = _TEMPERING * effects * score / 2
    posterior = _CODING_PRIOR * np.exp(log_evidence - log_evidence.max(axis=1, keepdims=True))
    weights = (effects * posterior / posterior.sum(axis=1, keepdims=True)) @ _CODINGS

    pooled_counts = genotype_counts.sum(axis=0)
    means = (weights * pooled_counts).sum(axis=1) / np.maximum(pooled_counts.sum(axis=1), 1)
    return np.pad(weights - means[:, None], [(0, 0), (0, 1)])
