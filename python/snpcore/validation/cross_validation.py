"""Nested cross-validation: the whole learner is refitted in every fold."""

from dataclasses import astuple, dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from scipy.special import expit

from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.prediction.learners import DEFAULT_METHOD, LearnerOption, create_learner
from snpcore.prediction.learners.method import Learner
from snpcore.regression.folds import assign_folds
from snpcore.regression.null_model import DEFAULT_STRUCTURE, RELATIVES, NullModel
from snpcore.utils.arguments import check_argument_types, check_integer, check_seed, select_options
from snpcore.utils.arrays import BoolArray, FloatArray, Int8Array, IntArray, TableLike
from snpcore.utils.executors import map_tasks
from snpcore.utils.logging import suppress_logging
from snpcore.utils.runner import limit_blas_threads
from snpcore.validation import metrics
from snpcore.validation.baseline import Baseline, compute_baseline
from snpcore.validation.metrics import Auc

if TYPE_CHECKING:
    from concurrent.futures import Executor


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Validation(metrics.Performance):
    """Nested cross-validation results, as returned by `validate`.

    Every metric is computed on held-out samples.

    Attributes
    ----------
    auc : float
        Area under the ROC curve, averaged over folds and repeats.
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
    method : str
        Name of the learner.
    predictions : DataFrame
        One row per sample and repeat: `fid`, `iid`, `status`, `group`, `repeat`, `fold`,
        `probability`, `call` (the predicted status) and `log_odds`.
    folds : DataFrame
        One row per fold and repeat: `repeat`, `fold`, `samples` (their number), `auc`, `accuracy`
        and `n_snps` (in the fold's model).
    baseline_auc : float or None
        AUC of covariates, strata and ancestry alone. None with `baseline=False`, as are `gain` and
        `gain_interval`.
    gain : float or None
        Incremental AUC of the SNPs over the baseline, paired by sample.
    gain_interval : tuple of float or None
        95% confidence interval of `gain`.
    permutation_aucs : ndarray
        AUC of each run on permuted status.
    p_value : float or None
        Permutation p-value of `auc`. None without permutations.
    note : str
        How relatives were assigned to folds.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> result = snpcore.validate(study, folds=3, groups=None)
    >>> result.folds["fold"].tolist()
    [0, 1, 2]
    """

    method: str
    predictions: pd.DataFrame
    folds: pd.DataFrame
    baseline_auc: float | None
    gain: float | None
    gain_interval: tuple[float, float] | None
    permutation_aucs: FloatArray
    p_value: float | None
    note: str

    def __repr__(self) -> str:
        n_folds, n_repeats = self.folds["fold"].nunique(), self.folds["repeat"].nunique()
        title = f"Nested {n_folds}-fold validation of '{self.method}'"
        lines = [title + (f", {n_repeats} repeats" if n_repeats > 1 else ""), *self.format_lines()]
        if self.gain_interval:
            low, high = self.gain_interval
            lines.append(f"Baseline AUC       {self.baseline_auc:.3f} (ancestry and covariates)")
            lines += [f"SNPs' gain         {self.gain:.3f} (95% interval {low:.3f} to {high:.3f})"]
        if self.p_value is not None:
            n_permutations = len(self.permutation_aucs)
            lines.append(f"Permutation p      {self.p_value:.3g} ({n_permutations} shuffles)")
        if n_empty := int((self.folds["n_snps"] == 0).sum()):
            lines.append(f"{n_empty} of {len(self.folds)} fold models found no signal in the SNPs.")
        return "\n".join([*lines, self.note]).strip()


@dataclass(frozen=True)
class ValidationConfig:
    """Numbers of folds, repeats and permutations of a cross-validation, and its seed."""

    folds: int = 10
    repeats: int = 1
    permutations: int = 0
    seed: int = 0
    #: Whether to compute the baseline AUC of ancestry and covariates.
    baseline: bool = True

    def __post_init__(self) -> None:
        check_integer("folds", self.folds, 2, 1000)
        check_integer("repeats", self.repeats, 1, 1000)
        check_integer("permutations", self.permutations, 0, 10_000)
        check_seed(self.seed)


@dataclass(frozen=True, eq=False)
class _Split:
    """The status and fold assignment of one repeat or permutation."""

    status: Int8Array
    folds: IntArray
    seed: int


@check_argument_types
def validate(
    study: Study,
    method: str = DEFAULT_METHOD,
    folds: int = ValidationConfig.folds,
    repeats: int = ValidationConfig.repeats,
    *,
    permutations: int = ValidationConfig.permutations,
    covariates: TableLike = None,
    strata: TableLike = None,
    components: int | None = None,
    structure: str = DEFAULT_STRUCTURE,
    groups: TableLike = RELATIVES,
    baseline: bool = True,
    seed: int = 0,
    threads: int | None = None,
    executor: "Executor | None" = None,
    **options: LearnerOption,
) -> Validation:
    """Estimate a learner's predictive performance by nested cross-validation.

    Coding, SNP selection, stopping and calibration are repeated in each fold, so the AUC,
    calibration and accuracy of the polygenic score are free of selection bias. Folds are stratified
    by status. With an executor, each fold is a task.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    method : {"nbc", "published", "bayes"}
        Learner: "nbc" is naive Bayes, stopped and calibrated on held-out samples; "published" is
        Liu et al.'s pipeline; "bayes" is Bayesian probit regression on all SNPs.
    folds : int
        Number of outer cross-validation folds.
    repeats : int
        Number of repeats of the cross-validation, each with a different fold assignment.
    permutations : int
        Number of additional runs with status permuted within strata, for a p-value of the AUC.
    covariates : path, DataFrame or array_like, optional
        Table of covariates by sample to adjust for, such as age and sex.
    strata : path, DataFrame or array_like, optional
        One-column table of each sample's stratum. Cases are compared with controls within strata.
    components : int, optional
        Number of principal components of ancestry to adjust for. Default: those that show
        ancestry, or 0 if `structure` is "none".
    structure : {"auto", "none"}
        "auto" looks for ancestry, and adjusts every learner but "published" for it. "none" adjusts
        only for `covariates`, `strata` and `components`.
    groups : "relatives", path, DataFrame, array_like or None
        One-column table of samples that must share a fold. "relatives" groups duplicates and
        first-degree relatives.

        None groups no samples.
    baseline : bool
        Also estimate the AUC of ancestry and covariates alone, and the SNPs' gain over it.
    seed : int
        Seed of the random number generator.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.
    executor : concurrent.futures.Executor, optional
        Executor that runs the tasks, such as a Dask client's. Default: this process.
    **options
        Options of the learner: the parameters of `Nbc` or `Published`. "bayes" has none.

    Returns
    -------
    Validation
        The metrics, with the held-out prediction of each sample.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> result = snpcore.validate(study, folds=3, groups=None)
    >>> len(result.predictions), result.auc > 0.6
    (400, True)
    """
    config, learner = select_options(ValidationConfig, locals()), create_learner(method, options)
    null_model = NullModel.from_study(study, covariates, strata, groups, folds, threads)
    null_model = learner.adjust_for_structure(null_model, structure, components)
    return cross_validate(null_model, learner.learn, config, method, threads, executor)


@limit_blas_threads()
def cross_validate(
    null_model: NullModel,
    learner: Learner,
    config: ValidationConfig,
    method: str,
    threads: int | None,
    executor: "Executor | None",
) -> Validation:
    """Call `learner` in each fold of each repeat and permutation. `method` labels the result."""
    folds, repeats, permutations, seed, has_baseline = astuple(config)
    status = null_model.study.status
    splits = [_create_split(null_model, folds, (seed, 0, i), False) for i in range(repeats)]
    splits += [_create_split(null_model, folds, (seed, 1, i), True) for i in range(permutations)]

    tasks = [(split, fold) for split in splits for fold in range(folds)]
    log_odds = np.empty((len(splits), len(status)))
    y_pred, snp_counts = np.empty(log_odds.shape, bool), np.empty((len(splits), folds), int)
    results = map_tasks(
        partial(_run_fold, null_model, learner, threads), tasks, executor, "Validating"
    )
    for task_index, result in enumerate(results):
        i, fold = divmod(task_index, folds)
        is_held_out = splits[i].folds == fold
        log_odds[i, is_held_out], y_pred[i, is_held_out], snp_counts[i, fold] = result

    aucs = [Auc.from_scores(x.status, log_odds[i], x.folds) for i, x in enumerate(splits)]
    auc_values = np.array([estimate.value for estimate in aucs])
    auc, null_aucs = auc_values[:repeats].mean(), auc_values[repeats:]
    p_value = (1 + int(np.sum(null_aucs >= auc - 1e-12))) / (1 + permutations)
    log_odds, y_pred, splits = log_odds[:repeats], y_pred[:repeats], splits[:repeats]
    baseline = Baseline()
    if has_baseline:
        baseline = compute_baseline(null_model, log_odds, [split.folds for split in splits])
    predictions = _build_predictions(null_model, splits, log_odds, y_pred)
    return Validation(
        method=method,
        auc=float(auc),
        auc_interval=metrics.compute_auc_interval(aucs[:repeats], status, null_model.groups),
        **metrics.compute_metrics(np.tile(status, repeats), log_odds.ravel(), y_pred.ravel()),
        predictions=predictions,
        folds=_build_fold_table(predictions).assign(n_snps=snp_counts[:repeats].ravel()),
        baseline_auc=baseline.auc,
        gain=baseline.gain,
        gain_interval=baseline.gain_interval,
        permutation_aucs=null_aucs,
        p_value=p_value if permutations else None,
        note=null_model.group_warning,
    )


def _create_split(
    null_model: NullModel, n_folds: int, seeds: tuple[int, ...], is_permuted: bool
) -> _Split:
    rng = np.random.default_rng(seeds)
    if is_permuted:
        null_model = null_model.with_status(null_model.permute_status(rng))
    folds = assign_folds(null_model, n_folds, rng)
    return _Split(null_model.study.status, folds, int(rng.integers(2**62)))


def _run_fold(
    null_model: NullModel, learner: Learner, threads: int | None, task: tuple[_Split, int]
) -> tuple[FloatArray, BoolArray, int]:
    """Return one fold's held-out log-odds and predicted status, and its model's SNP count."""
    split, fold = task
    is_held_out = split.folds == fold
    train_set = null_model.with_status(split.status).subset(~is_held_out)
    try:
        with suppress_logging():
            model = learner(train_set, seed=split.seed + 1000 * fold, threads=threads)
    except SnpcoreError as error:
        raise SnpcoreError(f"in the training samples of fold {fold + 1}: {error}") from error
    test_study = null_model.study.subset(is_held_out)
    log_odds = model.score_held_out(test_study, null_model.design[is_held_out], threads)
    return log_odds, model.classify(log_odds), len(model.snps)


def _build_predictions(
    null_model: NullModel, splits: list[_Split], log_odds: FloatArray, y_pred: BoolArray
) -> pd.DataFrame:
    samples = null_model.study.samples[["fid", "iid"]].assign(status=null_model.study.status)
    groups = np.arange(len(samples)) if null_model.groups is None else null_model.groups
    tables = [
        samples.assign(
            group=groups,
            repeat=repeat,
            fold=split.folds,
            probability=expit(log_odds[repeat]),
            call=y_pred[repeat].astype(np.int8),
            log_odds=log_odds[repeat],
        )
        for repeat, split in enumerate(splits)
    ]
    return pd.concat(tables, ignore_index=True)


def _build_fold_table(predictions: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (repeat, fold), table in predictions.groupby(["repeat", "fold"]):
        status, log_odds = table["status"].to_numpy(), table["log_odds"].to_numpy()
        accuracy = np.mean(table["call"] == status)
        rows.append((repeat, fold, len(table), Auc.from_scores(status, log_odds).value, accuracy))
    return pd.DataFrame(rows, columns=["repeat", "fold", "samples", "auc", "accuracy"])
