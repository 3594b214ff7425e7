"""Refusal of covariates and strata under which no SNP can be tested validly."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from snpcore.errors import SnpcoreError
from snpcore.regression.design_matrix import CovariateTerm
from snpcore.regression.glm import (
    compute_log_odds,
    compute_weights,
    compute_whitening,
    fit_logistic,
)
from snpcore.regression.null_fit import NEGLIGIBLE_INFLATION, mask_informative
from snpcore.utils.arrays import FloatArray, Int8Array
from snpcore.utils.logging import log

if TYPE_CHECKING:
    import pandas as pd

#: Each column inflates the tests by about 1 / n_samples, and needs a few samples of each class.
_SAMPLES_PER_COLUMN, _CLASS_SAMPLES_PER_COLUMN = 10, 2
_MIN_ALLOWED_COLUMNS = 5
#: A design fixes status if it leaves less than this fraction of its variance.
_MIN_VARIANCE_FRACTION = 0.02
_MIN_REPORTED_SAMPLES = 20


def check_covariates_present(table: "pd.DataFrame", status: Int8Array) -> None:
    for name, values in table.items():
        classes = enumerate(("control", "case"))
        if empty_classes := [x for label, x in classes if values[status == label].isna().all()]:
            raise SnpcoreError(
                f"covariate '{name}': expected values for cases and controls, found none for any "
                f"{' or '.join(empty_classes)}. Choose the other columns, as in FILE:COL1,COL2"
            )


def reject_status_covariate(
    terms: Sequence[CovariateTerm], design: FloatArray, status: Int8Array
) -> None:
    is_case = status == 1
    for term, values in zip(terms, design.T, strict=True):
        is_binary = len(np.unique(values)) == 2
        if is_binary and np.ptp(values[is_case]) == np.ptp(values[~is_case]) == 0:
            raise SnpcoreError(
                f"covariate '{term.column}': expected a covariate, found the status itself"
            )


def compute_max_columns(status: Int8Array) -> int:
    """Return the largest number of independent design columns that the samples support."""
    min_class_size = int(np.bincount(status).min())
    limit = min(len(status) // _SAMPLES_PER_COLUMN, min_class_size // _CLASS_SAMPLES_PER_COLUMN)
    return max(limit, _MIN_ALLOWED_COLUMNS)


def check_design(
    names: Sequence[str],
    design: FloatArray,
    status: Int8Array,
    log_odds: FloatArray,
    *,
    check_size: bool,
) -> None:
    """Refuse a `design` that has too many columns or that separates `status`.

    `names` has the source of each column, and `log_odds` is the fit of the whole design.
    """
    sources = {name: np.equal(names, name) for name in dict.fromkeys(names)}
    if check_size and design.shape[1] > _MIN_ALLOWED_COLUMNS:
        _check_column_count(sorted(sources, key=lambda name: -sources[name].sum()), design, status)
    n_uninformative = np.count_nonzero(~mask_informative(log_odds))
    is_separated = _is_separated(log_odds, status)
    if not is_separated and n_uninformative < _MIN_REPORTED_SAMPLES:
        return
    fits = {
        name: compute_log_odds(design[:, mask], fit_logistic(design[:, mask], status))
        for name, mask in sources.items()
    }
    if is_separated:
        causes = [name for name, fit in fits.items() if _is_separated(fit, status)] or [*sources]
        raise SnpcoreError(
            f"{_join_names(causes)}: expected cases and controls to overlap, found that they are "
            "separated, so no SNP can be compared between them"
        )
    causes = [name for name, fit in fits.items() if not mask_informative(fit).all()] or [*sources]
    log.warning(
        f"{_join_names(causes)}: the status of {n_uninformative:,} samples is determined (quasi-"
        "separation), so they add almost nothing to the tests."
    )


def _check_column_count(names: Sequence[str], design: FloatArray, status: Int8Array) -> None:
    max_columns, n_samples = compute_max_columns(status), len(status)
    if design.shape[1] <= min(max_columns, NEGLIGIBLE_INFLATION * n_samples):
        return
    rank = compute_whitening(design, np.ones(n_samples))[1].shape[1]
    if rank > max_columns:
        raise SnpcoreError(
            f"expected at most {max_columns:,} covariate columns for {np.sum(status == 1):,} cases "
            f"and {np.sum(status == 0):,} controls, found {rank:,}, from {_join_names(names)}. "
            "More would inflate the tests"
        )
    if rank > NEGLIGIBLE_INFLATION * n_samples:
        log.warning(
            f"{rank:,} covariate columns for {n_samples:,} samples can inflate the chi-squares by "
            f"{rank / (n_samples - rank):.0%}."
        )


def _is_separated(log_odds: FloatArray, status: Int8Array) -> bool:
    mean_weight = compute_weights(log_odds).mean()
    is_ordered = log_odds[status == 0].max() < log_odds[status == 1].min()
    return bool(is_ordered or mean_weight < _MIN_VARIANCE_FRACTION * status.var())


def _join_names(names: Sequence[str]) -> str:
    suffix = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
    return ", ".join(names[:3]) + suffix
