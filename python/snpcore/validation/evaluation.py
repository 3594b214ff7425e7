"""External validation of a fitted model on an independent, labeled cohort."""

from dataclasses import dataclass
from typing import TypedDict, Unpack

import numpy as np
import pandas as pd

from snpcore.data.study import Study
from snpcore.prediction.model import Model
from snpcore.utils.arguments import check_argument_types
from snpcore.utils.arrays import TableLike
from snpcore.validation import metrics


class PredictOptions(TypedDict, total=False):
    """Keyword arguments of `Model.predict`."""

    covariates: TableLike
    snps_only: bool
    prevalence: float | None
    min_coverage: float
    threads: int | None


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Evaluation(metrics.Performance):
    """Performance of a model on an external cohort, as returned by `evaluate`.

    Attributes
    ----------
    auc : float
        Area under the ROC curve.
    auc_interval : tuple of float
        95% confidence interval of `auc`.
    log_loss, base_rate_log_loss : float
        Mean log loss of the predictions, and of predicting the case fraction for every sample.
    brier : float
        Brier score: the mean squared error of the predicted probabilities.
    calibration_intercept, calibration_slope : float
        Logistic regression of status on the log-odds: 0 and 1 for calibrated predictions, and NaN
        for nearly constant ones.
    accuracy, sensitivity, specificity, mcc : float
        Classification metrics of the predicted status. `mcc` is the Matthews correlation
        coefficient.
    predictions : DataFrame
        The rows of `Model.predict` that have a known and a predicted status, with the extra column
        `status`.
    n_excluded : int
        Number of samples with a known status but too few genotype calls for a prediction.
    """

    predictions: pd.DataFrame
    n_excluded: int

    def __repr__(self) -> str:
        status = self.predictions["status"]
        title = f"Evaluation on {(status == 1).sum():,} cases and {(status == 0).sum():,} controls"
        title += f" ({self.n_excluded:,} more have too few calls)" if self.n_excluded else ""
        warning = "This holds only if none of them, or their relatives, trained the model."
        return "\n".join([title, *self.format_lines(), f"{warning} `snpcore overlap` checks that."])


@check_argument_types
def evaluate(model: Model, study: Study, **options: Unpack[PredictOptions]) -> Evaluation:
    """Evaluate a fitted model on an external case-control cohort.

    External validation reports the AUC, calibration and accuracy of the polygenic score. It is
    valid only if no sample or relative of one was used in training. A model stores no training
    samples, so check this with `shared_samples`.

    Parameters
    ----------
    model : Model
        Model to evaluate.
    study : Study
        Genotypes and case-control status.
    **options
        Keyword arguments of `Model.predict`. If the case fraction of `study` differs from that in
        training, pass it as `prevalence`.

    Returns
    -------
    Evaluation
        The metrics `auc`, `auc_interval`, `log_loss`, `base_rate_log_loss`, `brier`,
        `calibration_intercept`, `calibration_slope`, `accuracy`, `sensitivity`, `specificity` and
        `mcc`, and the per-sample `predictions`.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> model = snpcore.fit(study.subset(range(0, 400, 2)), groups=None)
    >>> result = snpcore.evaluate(model, study.subset(range(1, 400, 2)))
    >>> len(result.predictions)
    200
    """
    study.require_both_classes()
    table = model.predict(study, **options).assign(status=study.status)
    has_status, has_prediction = study.status >= 0, table["call"].notna().to_numpy()
    study.subset(has_prediction).require_both_classes()
    table = table[has_status & has_prediction].reset_index(drop=True)
    status, log_odds = table["status"].to_numpy(), table["log_odds"].to_numpy()
    auc = metrics.Auc.from_scores(status, log_odds)
    return Evaluation(
        auc=auc.value,
        auc_interval=metrics.compute_auc_interval([auc], status, None, se_multiplier=1),
        **metrics.compute_metrics(status, log_odds, table["call"].to_numpy(bool)),
        predictions=table,
        n_excluded=int(np.count_nonzero(has_status & ~has_prediction)),
    )
