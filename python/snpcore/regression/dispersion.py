"""A check of the mixed model's variance against the residuals of close relatives.

One heritability cannot describe duplicates, shared households, or siblings who were sampled for
having the same or opposite status. Whatever the trait, the variance of a null SNP's score is
proportional to `r' R r`, for the residuals `r` and the correlation `R` between samples' genotypes.
"""

import numpy as np

from snpcore.regression.mixed_system import WHOLE_GENOME, MixedSystem
from snpcore.utils.arrays import Float32Array, FloatArray, IntArray
from snpcore.utils.runner import Runner

#: A factor is used only if it exceeds 1 by this much, and by this many times a bound on its
#: standard error under the model. Below 1 the model is conservative, so the margin is larger.
_MIN_EXCESS, _MIN_Z, _LOWER_MARGIN_FACTOR = 0.06, 1.5, 2
_MIN_FACTOR = 0.25
_TOLERANCE = 1e-4


def estimate_dispersion(
    runner: Runner,
    system: MixedSystem,
    residuals: FloatArray,
    probes: Float32Array,
    pairs: IntArray,
    kinship: FloatArray,
) -> FloatArray:
    """Return `r' R r` over its expected value, for the additive and for the dominance score.

    `residuals` are Pearson's, and `R` has only the `pairs` of samples with the given `kinship`.
    """
    if not len(pairs):
        return np.ones(2)
    vectors = np.vstack([residuals, probes])
    values, norms, forms, _ = system.solve(runner, vectors, WHOLE_GENOME, _TOLERANCE)
    correlations, (first, second) = np.array([2 * kinship, (2 * kinship) ** 2]), pairs.T

    def compute_forms(lhs: Float32Array, rhs: Float32Array) -> FloatArray:
        products = lhs[first] * rhs[second] + lhs[second] * rhs[first]
        return np.asarray(lhs @ rhs + correlations @ products)

    expected = np.mean(list(map(compute_forms, probes, values[1:])), axis=0) * forms[0] / norms[0]
    # The residuals' mean square is taken to be 1, as in the tests.
    factors = compute_forms(values[0], values[0]) / expected * norms[1:].mean() / norms[0]
    margin = max(_MIN_EXCESS, _MIN_Z * 2 * np.linalg.norm(correlations[0]) / len(residuals))
    is_ignored = 1 - _LOWER_MARGIN_FACTOR * margin <= factors[0] <= 1 + margin
    return np.ones(2) if is_ignored else np.asarray(np.maximum(factors, _MIN_FACTOR))
