"""Liu et al.'s evaluation, which selects features on all samples, and the nested evaluation."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from scipy.special import expit

from snpcore.data.study import Study
from snpcore.prediction.learners import LearnerOption, create_learner, published
from snpcore.prediction.learners.published import EXPERTS, REMEDY_BAND, Published
from snpcore.prediction.model import Model, is_in_band
from snpcore.regression.null_model import RELATIVES, NullModel
from snpcore.selection.opt_nbc import OptNbcOptions, SelectionPath
from snpcore.selection.snp2bin import CodedSnps
from snpcore.utils.arguments import check_argument_types, check_integer
from snpcore.utils.arrays import FloatArray, IntArray, TableLike
from snpcore.utils.executors import map_tasks
from snpcore.utils.formatting import DisplayMixin
from snpcore.validation.cross_validation import Validation, ValidationConfig, cross_validate
from snpcore.validation.metrics import compute_class_metrics

if TYPE_CHECKING:
    from concurrent.futures import Executor

DEFAULT_REPEATS = 100
_ABLATIONS: dict[str, dict[str, Any]] = {
    "no Snp2Bin": {"coded": False},
    "300 most associated SNPs": {"top": 300},
}


@dataclass(frozen=True, eq=False, repr=False)
class Reproduction(DisplayMixin):
    """Apparent and nested accuracy of the published pipeline, as returned by `reproduce`.

    An apparent metric is computed on samples that took part in feature selection, so it is biased
    upward.

    Attributes
    ----------
    n_candidates : int
        Number of SNPs that pass IterMMPC.
    n_features : int
        Number of SNPs in the main expert.
    apparent_accuracy : float
        Leave-one-out accuracy of the main expert, with its features fixed.
    nested : Validation
        Nested cross-validation of the whole pipeline.
    model : Model
        The model fitted on all samples.
    table : DataFrame
        One row per `protocol` and `classifier`: the mean `accuracy`, `sensitivity`, `specificity`
        and `mcc` over runs, and their standard deviations in columns with the suffix `_sd`.
    curve : DataFrame
        One row per step of the forward phase: `features` (their number), `apparent_accuracy` and
        `nested_accuracy`.
    doubtful : DataFrame
        One row per sample in the remedy's band: `fid`, `iid`, `status`, the two experts'
        `apparent_probability` and `apparent_remedy_probability`, and whether each predicts the
        status correctly (`right_before`, `right_after`).
    ablations : DataFrame
        One row per `ablation`: `features` (their number), `apparent_accuracy`, `nested_accuracy`
        and `nested_auc`.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> result = snpcore.reproduce(study, folds=2, repeats=1, ablations=False, groups=None)
    >>> list(result.curve.columns)
    ['features', 'apparent_accuracy', 'nested_accuracy']
    """

    n_candidates: int
    n_features: int
    apparent_accuracy: float
    nested: Validation
    model: Model
    table: pd.DataFrame
    curve: pd.DataFrame
    doubtful: pd.DataFrame
    ablations: pd.DataFrame

    def _get_display_blocks(self) -> list[str | pd.DataFrame]:
        lines = [
            f"{self.n_candidates:,} candidates after IterMMPC, {self.n_features:,} features",
            f"Apparent accuracy {self.apparent_accuracy:.2%} (features chosen on the same samples)",
            f"Nested accuracy   {self.nested.accuracy:.2%} (what to expect on new samples)",
        ]
        return ["\n".join(lines), self.table, self.ablations, repr(self.nested)]


@check_argument_types
def reproduce(
    study: Study,
    *,
    folds: int = ValidationConfig.folds,
    repeats: int = DEFAULT_REPEATS,
    ablations: bool = True,
    groups: TableLike = RELATIVES,
    seed: int = 0,
    threads: int | None = None,
    executor: "Executor | None" = None,
    **options: LearnerOption,
) -> Reproduction:
    """Reproduce Liu et al.'s evaluation, and compare it with nested cross-validation.

    The paper selects SNPs on all samples and cross-validates only the final classifier. This
    selection bias gives an apparent accuracy near 100% even on noise. The nested evaluation repeats
    the selection in each fold.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    folds : int
        Number of outer cross-validation folds.
    repeats : int
        Number of repeats of the paper's 10-fold cross-validation with fixed features.
    ablations : bool
        Also run the paper's two ablations: without Snp2Bin, and with the 300 most associated SNPs
        instead of IterMMPC.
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
    **options
        Options of the "published" learner: the parameters of `Published`.

    Returns
    -------
    Reproduction
        The apparent and the nested metrics.

    References
    ----------
    Liu et al. (2021). Precise diagnosis of three top cancers using dbGaP data.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> result = snpcore.reproduce(study, folds=2, repeats=1, ablations=False, groups=None)
    >>> result.table["protocol"].unique().tolist()
    ['apparent leave-one-out', 'apparent 10-fold x 1', 'nested']
    """
    check_integer("repeats", repeats, 1, 10_000)
    config = ValidationConfig(folds, seed=seed)
    pipeline = cast(Published, create_learner("published", options))
    train_set = NullModel.from_study(study, groups=groups, n_folds=folds, threads=threads)
    return run_protocol(train_set, pipeline, config, threads, executor, repeats, ablations)


def run_protocol(
    train_set: NullModel,
    pipeline: Published,
    config: ValidationConfig,
    threads: int | None,
    executor: "Executor | None",
    repeats: int = DEFAULT_REPEATS,
    ablations: bool = False,
) -> Reproduction:
    """Evaluate `pipeline` as the paper does, and by the nested cross-validation of `config`."""
    run_cv = partial(cross_validate, method="published", threads=threads, executor=executor)
    validation, seed = run_cv(train_set, pipeline.learn, config), config.seed
    study, status = train_set.study, train_set.study.status
    candidates = pipeline.screen_snps(train_set, seed, threads)
    paths = pipeline.search_paths(train_set, candidates, seed, threads, ranks=pipeline.ranks)

    loo_log_odds = [_to_case_log_odds(study, path.loo_margins) for path in paths]
    cv_log_odds = [
        [_score_fixed_features(train_set, candidates, path, seed + i, threads) for path in paths]
        for i in range(repeats)
    ]
    names = [EXPERTS[rank] for rank in pipeline.ranks]
    rows = _summarize_runs("apparent leave-one-out", names, status, [loo_log_odds])
    rows += _summarize_runs(f"apparent 10-fold x {repeats}", names, status, cv_log_odds)
    metrics = {key: getattr(validation, key) for key in compute_class_metrics(status, status > 0)}
    rows.append({"protocol": "nested", "classifier": f"{names[0]} + remedy", **metrics})

    ablation_rows = []
    for name, overrides in _ABLATIONS.items() if ablations else ():
        learner = replace(pipeline, **overrides)
        snps = learner.screen_snps(train_set, seed, threads)
        [path] = learner.search_paths(train_set, snps, seed, threads, ranks=learner.ranks[:1])
        apparent_accuracy = np.mean((_to_case_log_odds(study, path.loo_margins) > 0) == status)
        result = run_cv(train_set, learner.learn, replace(config, baseline=False))
        ablation_rows.append(
            (name, path.is_retained.sum(), apparent_accuracy, result.accuracy, result.auc)
        )
    columns = ["ablation", "features", "apparent_accuracy", "nested_accuracy", "nested_auc"]

    fold_ids = validation.predictions["fold"].to_numpy()
    return Reproduction(
        n_candidates=len(candidates.snps),
        n_features=int(paths[0].is_retained.sum()),
        apparent_accuracy=rows[0]["accuracy"],
        nested=validation,
        model=pipeline.assemble_model(train_set, candidates, paths, threads),
        table=pd.DataFrame(rows),
        curve=_compute_accuracy_curve(train_set, pipeline, paths[0], fold_ids, seed, threads),
        doubtful=_build_remedy_table(study, *loo_log_odds),
        ablations=pd.DataFrame(ablation_rows, columns=columns),
    )


def _to_case_log_odds(study: Study, margins: FloatArray) -> FloatArray:
    """Convert each stored sample's log-odds of its true class to log-odds of being a case."""
    return np.where(study.status == 1, 1, -1) * margins[study.sample_indices]


def _score_fixed_features(
    train_set: NullModel, candidates: CodedSnps, path: SelectionPath, seed: int, threads: int | None
) -> FloatArray:
    """Return each sample's 10-fold cross-validated log-odds with the features of `path` fixed."""
    indices = path.features
    features = CodedSnps(candidates.snps[indices], candidates.levels[indices])
    options = OptNbcOptions(score="cv", backward=None, max_features=0)
    [scored_path] = options.search_paths(train_set, features, seed, threads, range(len(indices)))
    return _to_case_log_odds(train_set.study, scored_path.margins)


def _summarize_runs(
    protocol: str, names: list[str], status: IntArray, runs: list[list[FloatArray]]
) -> list[dict[str, Any]]:
    """Return the metrics' mean and SD over `runs`, for each expert without and with the remedy."""
    rows = []
    for use_remedy in (False, True):
        for i, name in enumerate(names):
            scores = (
                np.where(use_remedy & is_in_band(run[i], REMEDY_BAND), run[1 - i], run[i])
                for run in runs
            )
            table = pd.DataFrame([compute_class_metrics(status, score > 0) for score in scores])
            labels = {"protocol": protocol, "classifier": name + " + remedy" * use_remedy}
            rows.append({**labels, **table.mean(), **table.std().add_suffix("_sd")})
    return rows


def _build_remedy_table(
    study: Study, log_odds: FloatArray, remedy_log_odds: FloatArray
) -> pd.DataFrame:
    """Tabulate the samples whose `log_odds` from the main expert is in the remedy's band."""
    table = study.samples[["fid", "iid"]].assign(
        status=study.status,
        apparent_probability=expit(log_odds),
        apparent_remedy_probability=expit(remedy_log_odds),
        right_before=(log_odds > 0) == study.status,
        right_after=(remedy_log_odds > 0) == study.status,
    )
    return table[is_in_band(log_odds, REMEDY_BAND)].reset_index(drop=True)


def _compute_accuracy_curve(
    train_set: NullModel,
    pipeline: Published,
    path: SelectionPath,
    folds: IntArray,
    seed: int,
    threads: int | None,
) -> pd.DataFrame:
    """Return the apparent and the nested accuracy after each step of the forward phase."""
    study, lengths = train_set.study, np.arange(1, path.is_added.sum() + 1)
    learner = replace(pipeline, backward=None, max_features=len(lengths))

    def count_correct_predictions(fold: int) -> IntArray:
        subset = train_set.subset(folds != fold)
        candidates = pipeline.screen_snps(subset, seed, threads)
        ranks = learner.ranks[:1]
        [fold_path] = learner.search_paths(subset, candidates, seed, threads, ranks=ranks)
        test_study = study.subset(folds == fold, candidates.snps[fold_path.feature_indices])
        calls = test_study.to_numpy(threads=threads).T
        # A missing call is -1, which indexes the last weight, that of the missing state.
        terms = map(np.take, fold_path.weights, calls)
        prior_log_odds = np.full(test_study.n_samples, published.compute_prior(subset))
        scores, status = accumulate(terms, initial=prior_log_odds), study.status[folds == fold]
        n_correct = np.array([np.sum((score > 0) == status) for score in scores])
        return n_correct[np.minimum(lengths, len(calls))]

    counts = map_tasks(count_correct_predictions, range(folds.max() + 1), None, "Accuracy curve")
    curve = pd.DataFrame({"features": lengths, "apparent_accuracy": path.accuracy[path.is_added]})
    return curve.assign(nested_accuracy=sum(counts) / len(folds))
