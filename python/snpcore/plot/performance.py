"""Plots of predictive performance."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from snpcore.errors import SnpcoreError
from snpcore.plot import drawing
from snpcore.plot.drawing import BLUE, DARK, LIGHT_GRAY, ORANGE, REFERENCE_LINE, SKY_BLUE
from snpcore.utils.arguments import check_argument_types, check_integer
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.validation import metrics
from snpcore.validation.cross_validation import Validation
from snpcore.validation.evaluation import Evaluation
from snpcore.validation.reproduction import Reproduction

_METRICS = ["accuracy", "sensitivity", "specificity"]
_TRAIN_LABEL, _TEST_LABEL = "Apparent", "Held out"


@check_argument_types
def roc(result: Validation | Evaluation, *, color: str = BLUE, ax: Axes | None = None) -> Axes:
    """Plot the receiver operating characteristic (ROC) curve, with the AUC and its interval.

    For cross-validation the curve, like the AUC, is a weighted mean over the folds.

    Parameters
    ----------
    result : Validation or Evaluation
        Result of `snpcore.validate` or `snpcore.evaluate`.
    color : str
        Color of the curve.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> snpcore.plot.roc(snpcore.validate(study, folds=2)).get_ylabel()
    'Sensitivity'
    """
    ax, table = drawing.prepare_axes(ax), result.predictions
    folds = table.groupby(["repeat", "fold"]) if "fold" in table else [(0, table)]
    fpr = np.linspace(0, 1, 1001)
    curves, weights = [], []
    for _, fold in folds:
        status = fold["status"].to_numpy()
        if 0 < status.sum() < len(status):
            curves.append(np.interp(fpr, *_compute_roc(status, fold["log_odds"].to_numpy())))
            weights.append(status.sum() * (1 - status.mean()))
    low, high = result.auc_interval
    label = f"AUC {result.auc:.3f} ({low:.3f} to {high:.3f})"
    mean_tpr = np.average(curves, axis=0, weights=weights)
    ax.plot([0, 1], [0, 1], **REFERENCE_LINE)
    ax.plot(np.append(0, fpr), np.append(0, mean_tpr), color=color, linewidth=2, label=label)
    ax.set(xlabel="1 \N{MINUS SIGN} specificity", ylabel="Sensitivity", xlim=(0, 1), ylim=(0, 1.01))
    ax.legend(loc="lower right", frameon=False)
    return ax


def _compute_roc(status: IntArray, scores: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the false and true positive rates. Tied `scores` form one diagonal segment."""
    rank = np.unique(-scores, return_inverse=True)[1]
    fp_counts, tp_counts = (np.append(0, np.bincount(rank, status == y).cumsum()) for y in (0, 1))
    return fp_counts / fp_counts[-1], tp_counts / tp_counts[-1]


@check_argument_types
def calibration(result: Validation | Evaluation, *, bins: int = 10, ax: Axes | None = None) -> Axes:
    """Plot the calibration curve: the observed case fraction against the predicted probability.

    Samples are grouped into bins of equal size, each with a 95% Wilson interval.

    Parameters
    ----------
    result : Validation or Evaluation
        Result of `snpcore.validate` or `snpcore.evaluate`.
    bins : int
        Maximum number of bins. It is reduced so that a bin has about 10 samples or more.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> snpcore.plot.calibration(snpcore.validate(study, folds=2), bins=5).get_xlabel()
    'Predicted probability'
    """
    check_integer("bins", bins, 1, 1000)
    ax, table = drawing.prepare_axes(ax), result.predictions
    n_repeats = table["repeat"].nunique() if "repeat" in table else 1
    is_constant = np.isnan(result.calibration_slope)
    bins = 1 if is_constant else min(bins, max(len(table) // n_repeats // 10, 1))
    bin_edges = np.quantile(table["probability"], np.arange(1, bins) / bins)
    groups = table.groupby(np.searchsorted(bin_edges, table["probability"]))
    mean_risk, case_rate = (groups[label].mean().to_numpy() for label in ("probability", "status"))
    # Wilson's interval, with shrinkage = z² / n. Repeats reuse the samples, so n excludes them.
    shrinkage = 1.96**2 * n_repeats / groups.size().to_numpy()
    center = (case_rate + shrinkage / 2) / (1 + shrinkage)
    radius = np.sqrt(shrinkage * case_rate * (1 - case_rate) + shrinkage**2 / 4) / (1 + shrinkage)
    p_max = min(1.15 * max((center + radius).max(), mean_risk.max()), 1)
    label = "Flat predictions" if is_constant else f"Slope {result.calibration_slope:.2f}"
    ax.plot([0, p_max], [0, p_max], **REFERENCE_LINE)
    ax.vlines(mean_risk, center - radius, center + radius, color=SKY_BLUE)
    ax.plot(mean_risk, case_rate, "o", color=BLUE, label=label, clip_on=False)
    ax.set(xlabel="Predicted probability", ylabel="Share of cases")
    ax.set(xlim=(0, p_max), ylim=(0, p_max))
    ax.legend(loc="lower right", frameon=False)
    return ax


@check_argument_types
def cross_validation(result: Validation | Reproduction, *, ax: Axes | None = None) -> Axes:
    """Plot accuracy, sensitivity and specificity, with their SD over cross-validation repeats.

    The SD measures only the variation between fold assignments, so it is not a confidence interval.

    Parameters
    ----------
    result : Validation or Reproduction
        Result of `snpcore.validate` or `snpcore.reproduce`. For the latter, the published
        protocol's apparent metrics are drawn beside the nested ones.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> ax = snpcore.plot.cross_validation(snpcore.validate(study, folds=2, repeats=2))
    >>> [label.get_text() for label in ax.get_xticklabels()]
    ['Accuracy', 'Sensitivity', 'Specificity']
    """
    validation = result.nested if isinstance(result, Reproduction) else result
    per_repeat = pd.DataFrame(
        metrics.compute_class_metrics(table["status"].to_numpy(), table["call"].to_numpy(bool))
        for _, table in validation.predictions.groupby("repeat")
    )[_METRICS]
    bars = [(_TEST_LABEL, BLUE, per_repeat.mean(), per_repeat.std().fillna(0))]
    if isinstance(result, Reproduction):
        row = result.table[result.table["protocol"].str.startswith("apparent 10-fold")].iloc[0]
        sds = row[[f"{name}_sd" for name in _METRICS]].astype(float).fillna(0)
        bars.insert(0, (_TRAIN_LABEL, ORANGE, row[_METRICS].astype(float), sds))
    ax, width = drawing.prepare_axes(ax), 0.72 / len(bars)
    for i, (name, color, means, sds) in enumerate(bars):
        x = np.arange(len(_METRICS)) + (i - (len(bars) - 1) / 2) * width
        container = ax.bar(x, means, width, yerr=sds, color=color, ecolor=DARK, label=name)
        ax.bar_label(container, fmt="%.3f", padding=2, fontsize="small")
    ax.set_xticks(range(len(_METRICS)), [name.capitalize() for name in _METRICS])
    ax.set(ylim=(0, 1.08), ylabel="Mean \N{PLUS-MINUS SIGN} SD over repeats")
    drawing.add_legend(ax)
    return ax


@check_argument_types
def forward_curve(result: Reproduction, *, ax: Axes | None = None) -> Axes:
    """Plot apparent and held-out accuracy against the number of SNPs in forward selection.

    The gap between the two curves shows the overfitting of the published protocol.

    Parameters
    ----------
    result : Reproduction
        Result of `snpcore.reproduce`.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> result = snpcore.reproduce(study, folds=2, repeats=2, ablations=False)
    >>> snpcore.plot.forward_curve(result).get_xlabel()
    'SNPs added'
    """
    ax, curve = drawing.prepare_axes(ax), result.curve
    if not len(curve):
        return drawing.draw_message(ax, "The forward phase added no SNP.")
    marker = "o" if len(curve) < 20 else ""
    for name, column, color in (_TRAIN_LABEL, "apparent", ORANGE), (_TEST_LABEL, "nested", BLUE):
        accuracy = curve[f"{column}_accuracy"]
        ax.plot(curve["features"], accuracy, color=color, marker=marker, label=name)
    case_fraction = result.model.case_share
    ax.axhline(max(case_fraction, 1 - case_fraction), label="Guessing", **REFERENCE_LINE)
    ax.set(xlabel="SNPs added", ylabel="Accuracy", xlim=(0, None), ylim=(None, 1.01))
    drawing.add_legend(ax)
    return ax


@check_argument_types
def permutation_null(result: Validation, *, ax: Axes | None = None) -> Axes:
    """Plot the null distribution of the AUC from a permutation test, and the observed AUC.

    Parameters
    ----------
    result : Validation
        Result of `snpcore.validate` with at least one permutation.
    ax : matplotlib.axes.Axes, optional
        Axes to draw on. Default: those of a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that hold the plot.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> result = snpcore.validate(study, folds=2, permutations=2)
    >>> snpcore.plot.permutation_null(result).get_xlabel()
    'Held-out AUC'
    """
    null_aucs = result.permutation_aucs
    if not len(null_aucs):
        raise SnpcoreError("result: expected a validation run with permutations=, found none")
    ax = drawing.prepare_axes(ax)
    span = min(null_aucs.min(), result.auc, 0.45), max(null_aucs.max(), result.auc, 0.55)
    style: dict[str, Any] = {"color": LIGHT_GRAY, "edgecolor": DARK, "linewidth": 0.4}
    ax.hist(null_aucs, 31, range=span, label="Shuffled", **style)
    ax.axvline(result.auc, color=ORANGE, linewidth=2, label=f"Real, p = {result.p_value:.2g}")
    ax.locator_params(axis="y", integer=True)
    ax.set(xlabel="Held-out AUC", ylabel="Runs")
    drawing.add_legend(ax)
    return ax
