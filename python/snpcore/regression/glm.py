"""Logistic regression on a few columns, such as covariates."""

import numpy as np
from numpy.typing import ArrayLike

from snpcore.utils.arrays import FloatArray
from snpcore.utils.logging import log

#: Precision of a normal prior (SD 10) on the slope of each whitened column. It keeps the
#: coefficients finite under separation, and does not depend on how the columns are parametrized.
_RIDGE = 0.01
_MAX_ITERATIONS = 200


def compute_whitening(design: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the `means` and `transform` for which `(design - means) @ transform` is a basis.

    Under `weights`, the basis is orthonormal and has mean 0. Collinear columns add no vector to it.
    """
    means = weights @ design / weights.sum()
    columns = (design - means) * np.sqrt(weights)[:, None]
    norms = np.linalg.norm(columns, axis=0)
    norms[np.ptp(design[weights > 0], axis=0) == 0] = np.inf
    _, values, vectors = np.linalg.svd(np.linalg.qr(columns / norms, "r"), full_matrices=False)
    is_independent = values > 1e-9
    return means, vectors[is_independent].T / values[is_independent] / norms[:, None]


def compute_risks(log_odds: FloatArray) -> FloatArray:
    """Return the logistic function of `log_odds`, without the cost of importing SciPy."""
    return np.asarray(np.exp(-np.logaddexp(0, -log_odds)))


def compute_weights(log_odds: FloatArray) -> FloatArray:
    """Return the variance of status, `risk * (1 - risk)`, without cancellation near risk 1."""
    return compute_risks(log_odds) * compute_risks(-log_odds)


def build_weighted_basis(columns: FloatArray, weights: FloatArray) -> FloatArray:
    """Return orthonormal rows: the intercept and the whitened `columns`, times `sqrt(weights)`."""
    intercept = np.full(len(weights), weights.sum() ** -0.5)
    return np.asarray(np.vstack([intercept, columns.T]) * np.sqrt(weights))


def fit_logistic(design: FloatArray, outcome: ArrayLike) -> FloatArray:
    """Fit a ridge logistic regression by damped Newton steps.

    Return the intercept, then one slope per column of `design`. `outcome` must not be constant, and
    may be fractional.
    """
    target = np.asarray(outcome, dtype=np.float64)
    means, transform = compute_whitening(design, np.full(len(target), 1 / len(target)))
    columns = np.column_stack([np.ones(len(target)), (design - means) @ transform])
    ridge = np.append(0, np.full(transform.shape[1], _RIDGE))
    beta = np.append(np.log(target.mean() / (1 - target.mean())), np.zeros(transform.shape[1]))
    for _ in range(_MAX_ITERATIONS):
        risk = compute_risks(columns @ beta)
        hessian = (columns.T * (risk * (1 - risk))) @ columns + np.diag(ridge)
        step = np.linalg.solve(hessian, columns.T @ (target - risk) - ridge * beta)
        # A full step can overshoot where risks are near 0 or 1, so limit the RMS change in log-odds
        # to 1. The columns are orthonormal, so that change is the norm of the step.
        step_size = np.linalg.norm(step)
        beta += step / max(float(step_size), 1)
        if step_size < 1e-9:
            break
    else:
        log.warning(f"A logistic regression did not converge in {_MAX_ITERATIONS} iterations.")
    slopes = transform @ beta[1:]
    return np.append(beta[0] - slopes @ means, slopes)


def compute_log_odds(design: FloatArray, coefficients: FloatArray) -> FloatArray:
    """Return each row's log-odds, given `coefficients` from `fit_logistic`."""
    return np.asarray(coefficients[0] + design @ coefficients[1:])


def is_in_span(columns: FloatArray, design: FloatArray) -> bool:
    """Return whether an intercept and `design` determine each of `columns`."""
    means, transform = compute_whitening(design, np.ones(len(design)))
    basis, deviations = (design - means) @ transform, columns - columns.mean(axis=0)
    return bool(((basis.T @ deviations) ** 2).sum() > (1 - 1e-6) * (deviations**2).sum())
