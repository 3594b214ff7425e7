"""A fitted logistic regression without the SNP under test, in the form that the core takes."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from snpcore.data.study import Study
from snpcore.regression.glm import (
    compute_log_odds,
    compute_risks,
    compute_weights,
    compute_whitening,
    fit_logistic,
)
from snpcore.utils.arrays import BoolArray, FloatArray, IndexArray, Int8Array
from snpcore.utils.runner import limit_blas_threads

_MAX_LOG_ODDS = 25
#: A design inflates chi-squares by about its columns per sample. Up to this, that is ignored.
NEGLIGIBLE_INFLATION = 0.05
#: A sample is uninformative if its weight is below this fraction of the mean weight.
_MIN_WEIGHT_FRACTION = 0.01


@dataclass(frozen=True, eq=False)
class NullFit:
    """Each array has a row for each of the stored samples `sample_indices`."""

    sample_indices: IndexArray
    status: Int8Array
    log_odds: FloatArray
    #: The variance of status: risk * (1 - risk).
    weights: FloatArray
    #: Spans the covariates. Under `weights`, it is orthonormal and has mean 0.
    basis: FloatArray
    #: Status minus risk, or the residuals of a mixed model.
    residuals: FloatArray

    @classmethod
    @limit_blas_threads()
    def from_design(
        cls, study: Study, design: FloatArray, coefficients: FloatArray | None = None
    ) -> Self:
        """Regress the status of `study` on `design`, unless its `coefficients` are given."""
        status = study.status
        coefficients = fit_logistic(design, status) if coefficients is None else coefficients
        log_odds = compute_log_odds(design, coefficients).clip(-_MAX_LOG_ODDS, _MAX_LOG_ODDS)
        weights = compute_weights(log_odds)
        means, transform = compute_whitening(design, weights)
        basis, residuals = (design - means) @ transform, status - compute_risks(log_odds)
        fit = cls(study.sample_indices, status, log_odds, weights, basis, residuals)
        # The ridge penalty leaves the residuals slightly correlated with the design.
        return fit.with_projected_residuals(residuals)

    def with_projected_residuals(self, residuals: FloatArray) -> Self:
        """Return the fit with `residuals`, made orthogonal to the intercept and the covariates."""
        fitted_values = residuals.sum() / self.weights.sum() + self.basis @ (residuals @ self.basis)
        return replace(self, residuals=residuals - self.weights * fitted_values)


def mask_informative(log_odds: FloatArray) -> BoolArray:
    """Mask the samples that are not quasi-separated: their weight is 1% of the mean or more."""
    weights = compute_weights(log_odds)
    return np.asarray(weights >= _MIN_WEIGHT_FRACTION * weights.mean())
