"""Metrics of held-out predictions, and their confidence intervals."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from snpcore.regression.glm import fit_logistic
from snpcore.utils.arrays import BoolArray, FloatArray, IntArray

_Z_95 = 1.959964
#: Multiplier of cross-validated standard errors. The influence function treats the fold models as
#: fixed, but each fold's samples also train the other folds. docs/validation.md has the simulation
#: that supports this value.
CV_SE_MULTIPLIER = 1.4


@dataclass(frozen=True, eq=False)
class Estimate:
    """A point estimate with its empirical influence function, one value per sample."""

    value: float
    influence: FloatArray

    @staticmethod
    def from_mean(values: FloatArray) -> "Estimate":
        """Return the mean of `values` with its influence function."""
        return Estimate(float(values.mean()), (values - values.mean()) / len(values))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """Return the paired difference of two estimates from the same samples."""
        return Estimate(self.value - other.value, self.influence - other.influence)

    def compute_standard_error(self, groups: IntArray | None) -> float:
        """Return the asymptotic bootstrap standard error, clustered by `groups` if given."""
        influence = self.influence if groups is None else np.bincount(groups, self.influence)
        return float(np.sqrt(np.sum(influence**2)))


class Auc(Estimate):
    """Area under the ROC curve, averaged over folds."""

    @classmethod
    def from_scores(
        cls, status: IntArray, scores: FloatArray, folds: IntArray | None = None
    ) -> "Auc":
        """Compute the mean AUC of `scores` within `folds`.

        A fold's weight is its number of case-control pairs per sample, which is 0 if it has one
        class.
        """
        folds = np.zeros(len(status), dtype=int) if folds is None else folds
        influence, auc_sum, weight_sum = np.zeros(len(status)), 0.0, 0.0
        for fold in np.unique(folds):
            controls, cases = (np.flatnonzero((folds == fold) & (status == y)) for y in (0, 1))
            if not (len(controls) and len(cases)):
                continue
            weight = len(controls) * len(cases) / (len(controls) + len(cases))
            case_ranks = _compute_fraction_below(scores[cases], scores[controls])
            control_ranks = _compute_fraction_below(scores[controls], scores[cases])
            influence[cases] = weight * (case_ranks - case_ranks.mean()) / len(cases)
            influence[controls] = weight * (control_ranks.mean() - control_ranks) / len(controls)
            auc_sum, weight_sum = auc_sum + weight * case_ranks.mean(), weight_sum + weight
        if not weight_sum:
            return cls(np.nan, influence)
        return cls(auc_sum / weight_sum, influence / weight_sum)


def compute_auc_interval(
    repeat_aucs: list[Auc],
    status: IntArray,
    groups: IntArray | None,
    se_multiplier: float = CV_SE_MULTIPLIER,
) -> tuple[float, float]:
    """Return the 95% confidence interval of the mean of `repeat_aucs`.

    It is symmetric on the logit scale. Repeats reuse the same samples, so the standard error is
    that of a single repeat.
    """
    n_cases, n_controls = int(np.sum(status == 1)), int(np.sum(status == 0))
    # Clip by half a misranked sample, so that the interval of an AUC of 1 has nonzero width.
    margin = 0.5 / (min(n_cases, n_controls) + 1)
    mean_auc = float(np.mean([estimate.value for estimate in repeat_aucs]))
    auc = float(np.clip(mean_auc, margin, 1 - margin))
    # Hanley and McNeil's variance is a lower bound, since constant predictions have no influence.
    covariance_term = (n_cases + n_controls - 2) / 2 * ((1 - auc) / (2 - auc) + auc / (1 + auc))
    min_se = np.sqrt(auc * (1 - auc) * (1 + covariance_term) / (n_cases * n_controls))
    se = float(np.mean([estimate.compute_standard_error(groups) for estimate in repeat_aucs]))
    half_width = _Z_95 * se_multiplier * max(se, min_se) / (auc * (1 - auc))
    low, high = expit(logit(auc) + np.array([-half_width, half_width]))
    return min(float(low), mean_auc), max(float(high), mean_auc)


def compute_difference_interval(
    differences: list[Estimate], groups: IntArray | None, se_multiplier: float = CV_SE_MULTIPLIER
) -> tuple[float, float]:
    """Return the 95% confidence interval of the mean of paired `differences`, one per repeat."""
    mean = float(np.mean([estimate.value for estimate in differences]))
    se = float(np.mean([estimate.compute_standard_error(groups) for estimate in differences]))
    half_width = _Z_95 * se_multiplier * se
    return mean - half_width, mean + half_width


def compute_log_losses(status: IntArray, log_odds: FloatArray) -> FloatArray:
    return np.asarray(np.logaddexp(0, np.where(status == 1, -log_odds, log_odds)))


def compute_log_loss(status: IntArray, log_odds: FloatArray) -> float:
    return float(compute_log_losses(status, log_odds).mean())


def compute_calibration(status: IntArray, log_odds: FloatArray) -> tuple[float, float]:
    """Return the intercept and slope of the logistic regression of `status` on `log_odds`.

    They are 0 and 1 for calibrated predictions, and NaN for nearly constant ones.
    """
    # Models without SNPs differ slightly in base rate between folds, which defines no slope.
    if log_odds.std() < 0.02:
        return np.nan, np.nan
    intercept, slope = fit_logistic(log_odds[:, None], status)
    return float(intercept), float(slope)


def compute_class_metrics(status: IntArray, predicted_status: BoolArray) -> dict[str, float]:
    """Return accuracy, sensitivity, specificity and the Matthews correlation coefficient."""
    table = np.bincount(2 * status + predicted_status, minlength=4).reshape(2, 2).astype(np.float64)
    denominator = np.sqrt(table.sum(axis=0).prod() * table.sum(axis=1).prod())
    return {
        "accuracy": float(table.trace() / table.sum()),
        "sensitivity": float(table[1, 1] / table[1].sum()),
        "specificity": float(table[0, 0] / table[0].sum()),
        "mcc": float((table[0, 0] * table[1, 1] - table[0, 1] * table[1, 0]) / (denominator or 1)),
    }


@dataclass(frozen=True, eq=False, kw_only=True)
class Performance:
    """Metrics of predictions for samples that were not used in training."""

    auc: float
    auc_interval: tuple[float, float]
    log_loss: float
    #: Log loss of predicting the case fraction for every sample.
    base_rate_log_loss: float
    brier: float
    calibration_intercept: float
    calibration_slope: float
    accuracy: float
    sensitivity: float
    specificity: float
    mcc: float

    def format_lines(self) -> list[str]:
        low, high = self.auc_interval
        slope = "none, as the predictions are flat"
        if not np.isnan(self.calibration_slope):
            slope = f"{self.calibration_slope:.2f} (1 is calibrated)"
        return [
            f"AUC                {self.auc:.3f} (95% interval {low:.3f} to {high:.3f})",
            f"Log loss           {self.log_loss:.4f} (base rate {self.base_rate_log_loss:.4f})",
            f"Brier score        {self.brier:.4f}",
            f"Calibration slope  {slope}",
            f"Accuracy           {self.accuracy:.3f} (sensitivity {self.sensitivity:.3f}, "
            f"specificity {self.specificity:.3f}, MCC {self.mcc:.3f})",
        ]


def compute_metrics(
    status: IntArray, log_odds: FloatArray, predicted_status: BoolArray
) -> dict[str, float]:
    """Return the fields of `Performance` other than the AUC, pooled over all samples."""
    intercept, slope = compute_calibration(status, log_odds)
    return compute_class_metrics(status, predicted_status) | {
        "log_loss": compute_log_loss(status, log_odds),
        "base_rate_log_loss": compute_log_loss(status, logit(status.mean())),
        "brier": float(np.mean((expit(log_odds) - status) ** 2)),
        "calibration_intercept": intercept,
        "calibration_slope": slope,
    }


def _compute_fraction_below(values: FloatArray, reference: FloatArray) -> FloatArray:
    """Return the fraction of `reference` below each of `values`. A tie counts as one half."""
    reference = np.sort(reference)
    left, right = np.searchsorted(reference, values), np.searchsorted(reference, values, "right")
    return np.asarray((left + right) / (2 * len(reference)))
