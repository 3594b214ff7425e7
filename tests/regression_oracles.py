"""Logistic regression and the mixed model on dense matrices."""

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import expit


def add_intercept(*columns):
    return np.column_stack([np.ones(len(columns[0])), *columns]).astype(float)


def fit_logistic(design, status):
    """Return the maximum-likelihood coefficients, their covariance and the deviance."""
    beta = np.zeros(design.shape[1])
    for _ in range(40):
        risk = expit(design @ beta)
        covariance = np.linalg.pinv((design.T * (risk * (1 - risk))) @ design, hermitian=True)
        beta += (step := covariance @ design.T @ (status - risk))
        if np.abs(step).max() < 1e-9:
            break
    return beta, covariance, 2 * np.logaddexp(0, (1 - 2.0 * status) * (design @ beta)).sum()


def fit_firth(design, status):
    """Return the coefficients that maximize Firth's penalized likelihood."""

    def compute_loss(beta):
        log_odds = design @ beta
        information = (design.T * (expit(log_odds) * expit(-log_odds))) @ design
        deviance = 2 * np.logaddexp(0, (1 - 2.0 * status) * log_odds).sum()
        return deviance - np.linalg.slogdet(information)[1]

    return minimize(compute_loss, np.zeros(design.shape[1])).x


def compute_score_chi2(copies, status, covariates):
    """Return the score test of `copies`, with the null model fitted on the called samples."""
    design, status = add_intercept(covariates)[copies >= 0], status[copies >= 0]
    copies = copies[copies >= 0]
    beta, covariance, _ = fit_logistic(design, status)
    risk = expit(design @ beta)
    weight = risk * (1 - risk)
    residual = copies - design @ covariance @ design.T @ (weight * copies)
    return (residual @ (status - risk)) ** 2 / (weight @ residual**2)


def compute_interaction_chi2(first, second, status, covariates):
    is_called = (first >= 0) & (second >= 0)
    main_effects = np.hstack([np.eye(3)[first], np.eye(3)[second]])
    deviances = [
        fit_logistic(add_intercept(covariates, columns)[is_called], status[is_called])[2]
        for columns in (main_effects, np.eye(9)[3 * first + second])
    ]
    return deviances[0] - deviances[1]


def compute_grm(calls):
    """Standardize by allele frequency. A missing call is 0."""
    dosages = np.where(calls < 0, np.nan, calls)
    frequencies = np.nanmean(dosages, axis=0) / 2
    scales = np.sqrt(2 * frequencies * (1 - frequencies))
    values = np.nan_to_num((dosages - 2 * frequencies) / np.where(scales > 0, scales, np.inf))
    return values @ values.T / np.count_nonzero(scales)


def fit_mixed_model(grm, status, design):
    """Return REML's heritability, and a function from dosages to their score chi-squares."""
    risk = expit(design @ fit_logistic(design, status)[0])
    sds = np.sqrt(risk * (1 - risk))
    complement = np.linalg.qr(design * sds[:, None], "complete").Q[:, design.shape[1] :]
    values, vectors = np.linalg.eigh(complement.T @ grm @ complement)
    rotation = (complement @ vectors).T
    residuals = rotation @ ((status - risk) / sds)

    def compute_deviance(heritability):
        variances = 1 - heritability + heritability * values
        return np.log(variances).mean() + np.log(residuals**2 @ (1 / variances))

    heritability = minimize_scalar(compute_deviance, bounds=(0, 0.9), method="bounded").x
    precisions = 1 / (1 - heritability + heritability * values)
    precisions *= residuals @ residuals / (residuals**2 @ precisions)

    def compute_chi2(dosages):
        columns = rotation @ (dosages * sds[:, None])
        return ((precisions * residuals) @ columns) ** 2 / (precisions @ columns**2)

    return heritability, compute_chi2
