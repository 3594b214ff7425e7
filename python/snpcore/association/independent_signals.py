"""Independent association signals, by forward selection among the significant SNPs.

A signal may be additive or not: the dominance of one SNP also mimics interaction between its tags.
"""

import numpy as np

from snpcore import _core
from snpcore.data.study import Study
from snpcore.regression.glm import build_weighted_basis
from snpcore.regression.null_fit import NullFit
from snpcore.selection.snp2bin import CodingRule
from snpcore.structure.genotype_matrix import encode_calls, encode_dominance
from snpcore.utils.arrays import IntArray
from snpcore.utils.runner import create_runner, limit_blas_threads

_MAX_MARGINAL_P = 1e-5
#: The chi-squares of p = 1e-3, given the signals that are already selected.
_MIN_TREND_CHI2, _MIN_GENOTYPIC_CHI2 = 10.83, 13.82
#: Limits for each chromosome.
_MAX_CANDIDATES, _MAX_SIGNALS = 1024, 32
#: A coding that the selected signals determine keeps less of its variance, as rounding error.
_MIN_VARIANCE_FRACTION = 1e-3


@limit_blas_threads()
def find_independent_signals(study: Study, fit: NullFit, threads: int | None) -> Study:
    """Return the SNPs of `study` that are associated given `fit` and the stronger signals."""
    with create_runner(threads, "Finding main effects") as runner:
        labels = [study.scatter_labels()]
        # Without covariates, the unadjusted test is several times faster.
        null_fit = fit if fit.basis.size else None
        tests = _core.association.scan_snps(
            runner, study.packed, labels, null_fit, None, CodingRule()
        )
    ln_p = np.fmin(tests["ln_p_trend"], tests["ln_p_genotypic"])
    snps = np.flatnonzero(ln_p <= np.log(_MAX_MARGINAL_P))
    snps = snps[np.argsort(ln_p[snps].round(6), kind="stable")]
    codes, signals = study.subset(snps=snps).encode_chromosomes()[0], [snps[:0]]
    for code in np.unique(codes):
        candidates = snps[codes == code][:_MAX_CANDIDATES]
        signals.append(candidates[_select_forward(study.subset(snps=candidates), fit, threads)])
    return study.subset(snps=np.concatenate(signals))


def _select_forward(candidates: Study, fit: NullFit, threads: int | None) -> IntArray:
    """Select by score tests. `candidates` are in order of significance, which breaks ties."""
    calls, sds = candidates.to_numpy(threads=threads).T, np.sqrt(fit.weights).astype(np.float32)
    # Indexed [additive or dominance][SNP][sample].
    codings = [encode_calls(calls), encode_dominance(calls)]
    for vectors in codings:
        vectors *= sds
    products = np.array([[np.einsum("ij,ij->i", x, y) for y in codings] for x in codings])
    min_variances = _MIN_VARIANCE_FRACTION * np.diagonal(products).T + 1e-12
    basis = build_weighted_basis(fit.basis, fit.weights).astype(np.float32)
    residuals, indices = (fit.residuals / sds).astype(np.float32), [0]
    loadings = np.array([vectors @ basis.T for vectors in codings])
    while len(indices) < _MAX_SIGNALS:
        for vectors, min_variance in zip(codings, min_variances[:, indices[-1]], strict=True):
            direction = vectors[indices[-1]] - basis @ vectors[indices[-1]] @ basis
            if (variance := direction @ direction) > min_variance:
                basis = np.vstack([basis, direction / np.sqrt(variance)])
                loadings = np.dstack([loadings, [x @ basis[-1] for x in codings]])
        residuals -= basis @ residuals @ basis
        scores = [vectors @ residuals for vectors in codings]
        covariances = products - np.einsum("aij,bij->abi", loadings, loadings)
        additive_variances = np.maximum(covariances[0, 0], min_variances[0])
        slopes = covariances[0, 1] / additive_variances
        variances = np.maximum(covariances[1, 1] - slopes * covariances[0, 1], min_variances[1])
        trend_chi2 = scores[0] ** 2 / additive_variances
        genotypic_chi2 = trend_chi2 + (scores[1] - slopes * scores[0]) ** 2 / variances
        margins = np.maximum(trend_chi2 - _MIN_TREND_CHI2, genotypic_chi2 - _MIN_GENOTYPIC_CHI2)
        if not margins.max() >= 0:
            break
        indices.append(int(np.argmax(margins >= margins.max() * (1 - 1e-3))))
    return np.array(indices)
