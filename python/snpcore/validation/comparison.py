"""Comparison of learners on the same outer folds, with paired confidence intervals."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from snpcore.data.study import Study
from snpcore.errors import SnpcoreError, format_examples
from snpcore.prediction.learners import METHODS, create_learner
from snpcore.regression.null_model import DEFAULT_STRUCTURE, RELATIVES, NullModel
from snpcore.utils.arguments import check_argument_types, check_choice
from snpcore.utils.arrays import TableLike
from snpcore.validation import metrics
from snpcore.validation.cross_validation import Validation, ValidationConfig, cross_validate

if TYPE_CHECKING:
    from concurrent.futures import Executor

_METRIC_LABELS = {"auc": "AUC", "log_loss": "log loss"}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """Cross-validated performance of several learners, as returned by `compare`.

    Attributes
    ----------
    validations : dict of str to Validation
        Result of `validate` for each learner.
    differences : DataFrame
        One row per pair of learners and metric:

        - `method`, `other`: the two learners.
        - `measure`: "auc" or "log_loss".
        - `difference`: the value for `method` minus that for `other`.
        - `low`, `high`: its paired 95% confidence interval.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> result = snpcore.compare(study, ["nbc", "published"], folds=2, groups=None)
    >>> result.table["method"].tolist()
    ['nbc', 'published']
    """

    validations: dict[str, Validation]
    differences: pd.DataFrame

    @property
    def table(self) -> pd.DataFrame:
        """One row per learner: AUC with its 95% interval, other metrics and mean SNP count."""
        rows = [
            {"method": method, "auc": result.auc}
            | dict(zip(("auc_low", "auc_high"), result.auc_interval, strict=True))
            | {key: getattr(result, key) for key in ("log_loss", "calibration_slope", "accuracy")}
            | {"n_snps": round(result.folds["n_snps"].mean())}
            for method, result in self.validations.items()
        ]
        return pd.DataFrame(rows)

    def __repr__(self) -> str:
        first_result = next(iter(self.validations.values()))
        lines = [
            f"Nested validation on the same {first_result.folds['fold'].nunique()} folds "
            f"(base rate's log loss {first_result.base_rate_log_loss:.4f})",
            self.table.to_string(index=False, float_format="{:.3f}".format, na_rep="-"),
            "",
            "Paired differences (95% interval)",
        ]
        for row in self.differences.to_dict("records"):
            label = f"{row['method']} - {row['other']}, {_METRIC_LABELS[row['measure']]}"
            estimate = f"{row['difference']:+.4f} ({row['low']:+.4f} to {row['high']:+.4f})"
            is_better = (row["difference"] > 0) == (row["measure"] == "auc")
            top_method = row["method"] if is_better else row["other"]
            conclusion = f"{top_method} is better" if row["low"] * row["high"] > 0 else "not clear"
            lines.append(f"{label:<28} {estimate}  {conclusion}")
        return "\n".join([*lines, first_result.note]).strip()


@check_argument_types
def compare(
    study: Study,
    methods: Sequence[str] = METHODS,
    folds: int = ValidationConfig.folds,
    repeats: int = ValidationConfig.repeats,
    *,
    covariates: TableLike = None,
    strata: TableLike = None,
    components: int | None = None,
    structure: str = DEFAULT_STRUCTURE,
    groups: TableLike = RELATIVES,
    seed: int = 0,
    threads: int | None = None,
    executor: "Executor | None" = None,
) -> Comparison:
    """Compare learners by nested cross-validation on the same folds.

    Each learner runs with its default options. Differences in AUC and log loss are paired by
    sample, or by group. Their confidence intervals are not corrected for multiple comparisons.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    methods : sequence of str
        Two or more distinct learners among "nbc", "published" and "bayes".
    folds : int
        Number of outer cross-validation folds.
    repeats : int
        Number of repeats of the cross-validation, each with a different fold assignment.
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
    seed : int
        Seed of the random number generator.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.
    executor : concurrent.futures.Executor, optional
        Executor that runs the tasks, such as a Dask client's. Default: this process.

    Returns
    -------
    Comparison
        Each learner's metrics and their paired differences.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> result = snpcore.compare(study, ["nbc", "published"], folds=2, groups=None)
    >>> result.differences["measure"].tolist()
    ['auc', 'log_loss']
    """
    methods = [methods] if isinstance(methods, str) else list(methods)
    for method in methods:
        check_choice("methods", method, METHODS)
    if len(set(methods)) < max(len(methods), 2):
        actual = format_examples(methods) or "none"
        raise SnpcoreError(f"methods: expected two or more distinct learners, found {actual}")
    config = ValidationConfig(folds, repeats, seed=seed, baseline=False)
    null_model = NullModel.from_study(study, covariates, strata, groups, folds, threads)
    # The folds depend only on the groups, the strata and `config`, so all learners share them.
    validations = {}
    for name in methods:
        learner = create_learner(name, {})
        adjusted_model = learner.adjust_for_structure(null_model, structure, components)
        validations[name] = cross_validate(
            adjusted_model, learner.learn, config, name, threads, executor
        )
    rows = [
        (method, other_method, metric, *_subtract_metric(result, other_result, metric))
        for (other_method, other_result), (method, result) in combinations(validations.items(), 2)
        for metric in _METRIC_LABELS
    ]
    columns = ["method", "other", "measure", "difference", "low", "high"]
    return Comparison(validations, pd.DataFrame(rows, columns=columns))


def _subtract_metric(lhs: Validation, rhs: Validation, metric: str) -> tuple[float, ...]:
    """Return `metric` of `lhs` minus that of `rhs`, and the bounds of its 95% interval."""
    pairs = zip(_estimate_repeats(lhs, metric), _estimate_repeats(rhs, metric), strict=True)
    differences = [lhs_estimate - rhs_estimate for lhs_estimate, rhs_estimate in pairs]
    groups = lhs.predictions.query("repeat == 0")["group"].to_numpy()
    mean = float(np.mean([difference.value for difference in differences]))
    return mean, *metrics.compute_difference_interval(differences, groups)


def _estimate_repeats(validation: Validation, metric: str) -> list[metrics.Estimate]:
    estimates: list[metrics.Estimate] = []
    for _, table in validation.predictions.groupby("repeat"):
        status, log_odds, folds = (table[c].to_numpy() for c in ("status", "log_odds", "fold"))
        if metric == "auc":
            estimates.append(metrics.Auc.from_scores(status, log_odds, folds))
        else:
            losses = metrics.compute_log_losses(status, log_odds)
            estimates.append(metrics.Estimate.from_mean(losses))
    return estimates
