"""Conversion of a learner's weights to a `Model`. `train_set` is its samples' null model."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from snpcore.prediction.model import RARE_LEVELS_KEY, Model
from snpcore.prediction.scoring import FREQUENCY_COLUMNS, WEIGHT_COLUMNS, Expert
from snpcore.regression.null_model import NullModel
from snpcore.utils.arrays import FloatArray, IntArray


def center_weights(
    train_set: NullModel,
    snp_indices: IntArray,
    weights: FloatArray,
    missing_is_state: bool,
    threads: int | None,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the centered `weights`, the subtracted means and the genotype frequencies.

    Unless `missing_is_state`, missing calls are excluded from the means and get weight 0.
    """
    counts = train_set.study.subset(snps=snp_indices).counts(threads=threads).sum(axis=2)
    is_informative = np.array([True, True, True, missing_is_state])
    terms = weights * counts * is_informative / np.maximum(counts @ is_informative, 1)[:, None]
    # Add the homozygotes first, so that allele order cannot change the rounding.
    means = (terms[:, 0] + terms[:, 2]) + terms[:, 1] + terms[:, 3]
    deviations = np.where(is_informative, weights - means[:, None], 0.0)
    return deviations, means, counts / train_set.study.n_samples


def build_expert(
    train_set: NullModel,
    indices: IntArray,
    weights: FloatArray,
    intercept: float,
    *,
    missing_is_state: bool = False,
    columns: Mapping[str, Any] | None = None,
    threads: int | None = None,
) -> Expert:
    """Build an `Expert` from the uncentered `weights` (SNPs x 4) of the SNPs at `indices`.

    The intercept absorbs the subtracted means, so the log-odds of a sample without missing
    calls is unchanged. Unless `missing_is_state`, a missing call gets weight 0. `columns` are
    appended to the SNP table.
    """
    deviations, means, freqs = center_weights(
        train_set, indices, weights, missing_is_state, threads
    )
    table = pd.DataFrame(np.hstack([deviations, freqs]), columns=WEIGHT_COLUMNS + FREQUENCY_COLUMNS)
    snps = pd.concat([train_set.study.get_snps(indices), table.assign(**columns or {})], axis=1)
    return Expert(float(intercept + means.sum()), snps, np.asarray(indices, dtype=np.int64))


def build_model(
    train_set: NullModel,
    method: str,
    *experts: Expert,
    coefficients: FloatArray | None = None,
    details: dict[str, Any] | None = None,
) -> Model:
    """Build the model whose log-odds is an expert's score plus the offset, if any.

    `coefficients` replace the offset's own. Design columns that adjust training only are fixed
    at their means.
    """
    n_samples, terms = train_set.study.n_samples, train_set.terms
    case_fraction = train_set.study.n_cases / n_samples
    details = (details or {}) | {"autosomes": train_set.study.n_autosomes}
    if train_set.offset is not None:
        offset_coefficients = train_set.coefficients if coefficients is None else coefficients
        means, slopes = train_set.design.mean(axis=0), offset_coefficients[1:].copy()
        rare_columns = sorted({term.column for term in train_set.rare_terms if term.level})
        shift = sum(_center_common_levels(train_set, name, means, slopes) for name in rare_columns)
        shift += float(offset_coefficients[0] + means @ slopes)
        details |= {RARE_LEVELS_KEY: rare_columns} if rare_columns else {}
        experts = tuple(replace(e, intercept=e.intercept + shift) for e in experts)
        terms = tuple(
            replace(term, mean=float(mean), coefficient=float(slope))
            for term, mean, slope in zip(terms, means, slopes, strict=False)
        )
    return Model(method, experts, case_fraction, case_fraction, n_samples, terms, None, details)


def _center_common_levels(
    train_set: NullModel, column: str, means: FloatArray, slopes: FloatArray
) -> float:
    """Assign the rare levels of `column` the mean effect of its common levels; return it.

    `means` and `slopes` are modified in place, so that neither discloses the rare levels.
    """
    indices = np.flatnonzero([x.column == column for x in train_set.terms + train_set.rare_terms])
    n_common = np.count_nonzero(indices < len(train_set.terms))
    common_indices, rare_indices = np.split(indices, [n_common])
    if not (common_fraction := means[common_indices].sum()):
        return 0.0
    means[common_indices], means[rare_indices] = means[common_indices] / common_fraction, 0
    mean_effect = float(means[common_indices] @ slopes[common_indices])
    slopes[common_indices] -= mean_effect
    return mean_effect


def build_base_rate_model(train_set: NullModel, method: str, details: dict[str, Any]) -> Model:
    """Build the model without SNPs, which is used when they show no signal."""
    intercept = float(train_set.coefficients[0]) if train_set.offset is None else 0.0
    expert = build_expert(train_set, np.empty(0, dtype=np.int64), np.empty((0, 4)), intercept)
    basis = "the covariates alone" if train_set.terms else "the base rate"
    message = f"The SNPs show no signal in held-out samples, so the model predicts from {basis}."
    details = details | {"signal": False, "note": message}
    return build_model(train_set, method, expert, details=details)
