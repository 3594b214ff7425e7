"""An exact linear mixed model on dense matrices, as the reference for the benchmarks of power."""

from collections.abc import Sequence

import numpy as np
import scipy.linalg
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar

import snpcore


def standardize_calls(study: snpcore.Study) -> NDArray[np.float32]:
    """Return samples x SNPs with mean 0 and variance 1, or 0 for a monomorphic SNP."""
    calls = study.to_numpy().astype(np.float32)
    calls[calls < 0] = np.nan
    calls = np.nan_to_num(calls - np.nanmean(calls, axis=0))
    return calls / np.maximum(calls.std(axis=0), 1e-6)


def fit_precisions(
    eigenvalues: NDArray[np.float64], rotated: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the REML precision of centered status along each eigenvector of the GRM.

    The first eigenvector must be the constant one, or another with eigenvalue 0.
    """

    def compute_deviance(heritability: float) -> float:
        variances = 1 - heritability + heritability * eigenvalues
        return np.log(variances[1:]).sum() + (len(rotated) - 1) * np.log(
            rotated**2 @ (1 / variances)
        )

    heritability = minimize_scalar(compute_deviance, bounds=(0, 0.99), method="bounded").x
    precisions = 1 / (1 - heritability + heritability * eigenvalues)
    return precisions * (len(rotated) - 1) / (rotated**2 @ precisions)


def compute_loco_chi2(
    study: snpcore.Study,
    traits: Sequence[tuple[NDArray[np.int8], NDArray[np.int64]]],
    ancestry: NDArray[np.float64],
) -> float:
    """Return the mean score chi-square at the causal SNPs of each (status, causal SNPs).

    The GRM has every common SNP of the other chromosomes, and REML is refitted for each chromosome.
    The true `ancestry` fractions, which sum to 1, are fixed effects.
    """
    calls, chromosomes = standardize_calls(study), study.snps["chrom"].to_numpy()
    basis = np.linalg.qr(np.broadcast_to(ancestry, (len(calls), ancestry.shape[1]))).Q.astype(
        np.float32
    )
    calls -= basis @ (basis.T @ calls)
    is_common = np.abs(study.to_numpy().mean(axis=0) - 1) <= 0.9
    total = calls[:, is_common] @ calls[:, is_common].T
    statistics = []
    for chromosome in np.unique(chromosomes[np.concatenate([snps for _, snps in traits])]):
        own_calls = calls[:, is_common & (chromosomes == chromosome)]
        grm = (total - own_calls @ own_calls.T) / np.float32(is_common.sum() - own_calls.shape[1])
        values, vectors = scipy.linalg.eigh(grm, driver="evd")
        for status, snps in traits:
            rotated = ((status - basis @ (status @ basis)) @ vectors).astype(float)
            precisions = fit_precisions(values.clip(0).astype(float), rotated)
            columns = calls[:, snps[chromosomes[snps] == chromosome]]
            columns = columns[:, columns.any(axis=0)].T @ vectors
            statistics += list((columns @ (precisions * rotated)) ** 2 / (columns**2 @ precisions))
    return float(np.mean(statistics))


def compute_interaction_chi2(
    study: snpcore.Study, design: NDArray[np.float64], pairs: NDArray[np.int64]
) -> NDArray[np.float64]:
    """Return the least-squares chi-square of each pair's interaction, given `design`."""
    calls, status = standardize_calls(study), study.status
    basis = np.linalg.qr(np.column_stack([np.ones(len(status)), design])).Q.astype(np.float32)
    calls -= basis @ (basis.T @ calls)
    values, vectors = scipy.linalg.eigh(calls @ calls.T / np.float32(study.n_snps), driver="evd")
    rotated = (status - basis @ (status @ basis)) @ vectors
    scales = np.sqrt(fit_precisions(values.clip(0).astype(float), rotated.astype(float)))
    statistics = []
    for pair in pairs:
        first, second = study.subset(snps=pair).to_numpy().T
        columns = np.eye(9, dtype=np.float32)[3 * first + second]
        columns = ((columns - basis @ (basis.T @ columns)).T @ vectors * scales).reshape(3, 3, -1)
        models = np.vstack([columns.sum(axis=0), columns.sum(axis=1)]), columns.reshape(9, -1)
        fits = [x.T @ np.linalg.lstsq(x.T, rotated * scales, 1e-4)[0] for x in models]
        statistics.append(fits[1] @ fits[1] - fits[0] @ fits[0])
    return np.array(statistics)
