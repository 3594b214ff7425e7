"""The AUC of ancestry and covariates alone, and the incremental AUC of the SNPs."""

from dataclasses import dataclass

import numpy as np

from snpcore.regression.glm import compute_log_odds, fit_logistic
from snpcore.regression.null_model import NullModel
from snpcore.structure.pca import get_pc_scores
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.validation import metrics
from snpcore.validation.metrics import Auc


@dataclass(frozen=True)
class Baseline:
    """The baseline AUC, and the SNPs' gain over it with its 95% confidence interval."""

    auc: float | None = None
    gain: float | None = None
    gain_interval: tuple[float, float] | None = None


def compute_baseline(
    null_model: NullModel, log_odds: FloatArray, folds: list[IntArray]
) -> Baseline:
    """Compare the AUC of `null_model` and ancestry, with and without the held-out `log_odds`.

    `log_odds` and `folds` have one row per repeat.
    """
    # The first `n_components` are already in the design matrix.
    ancestry = get_pc_scores(null_model.structure.ancestry)[:, null_model.n_components :]
    design = np.hstack([null_model.design, ancestry])
    status, baseline_aucs, gains = null_model.study.status, [], []
    if not design.shape[1]:
        aucs = [Auc.from_scores(status, *repeat) for repeat in zip(log_odds, folds, strict=True)]
        low, high = metrics.compute_auc_interval(aucs, status, null_model.groups)
        gain = float(np.mean([estimate.value for estimate in aucs])) - 0.5
        return Baseline(0.5, gain, (low - 0.5, high - 0.5))
    for scores, repeat_folds in zip(log_odds, folds, strict=True):
        baseline, full_log_odds = _compute_cv_log_odds(design, scores, status, repeat_folds)
        baseline_aucs.append(Auc.from_scores(status, baseline, repeat_folds))
        gains.append(Auc.from_scores(status, full_log_odds, repeat_folds) - baseline_aucs[-1])
    auc, gain = (float(np.mean([e.value for e in aucs])) for aucs in (baseline_aucs, gains))
    return Baseline(auc, gain, metrics.compute_difference_interval(gains, null_model.groups))


def _compute_cv_log_odds(
    design: FloatArray, scores: FloatArray, status: IntArray, folds: IntArray
) -> tuple[FloatArray, FloatArray]:
    """Return the cross-fitted log-odds from `design` alone, and from `design` and `scores`."""
    # Center within folds: differences between the fold models' intercepts are not due to SNPs.
    centered_scores = scores - (np.bincount(folds, scores) / np.bincount(folds))[folds]
    full_design = np.column_stack([design, centered_scores.round(9)])
    baseline, full_log_odds = np.empty(len(status)), np.empty(len(status))
    for fold in np.unique(folds):
        test, train = folds == fold, folds != fold
        baseline[test] = compute_log_odds(design[test], fit_logistic(design[train], status[train]))
        coefficients = fit_logistic(full_design[train], status[train])
        log_odds = compute_log_odds(full_design[test], coefficients)
        # A negative slope would turn the negative bias of cross-validation into a spurious gain.
        full_log_odds[test] = log_odds if coefficients[-1] > 0 else baseline[test]
    return baseline, full_log_odds
