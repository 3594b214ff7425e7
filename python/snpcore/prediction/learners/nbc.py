"""The "nbc" learner: Liu et al.'s pipeline, stopped and calibrated on held-out samples."""

from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import expit

from snpcore.prediction.learners.fold_path import FoldPath
from snpcore.prediction.learners.method import Method
from snpcore.prediction.model import Model
from snpcore.prediction.model_builder import (
    build_base_rate_model,
    build_expert,
    build_model,
    center_weights,
)
from snpcore.regression.folds import assign_folds
from snpcore.regression.glm import compute_log_odds, fit_logistic
from snpcore.regression.null_model import NullModel
from snpcore.selection.mmpc import MmpcOptions, iter_mmpc
from snpcore.selection.opt_nbc import OptNbcOptions, opt_nbc
from snpcore.selection.snp2bin import CodedSnps, CodingRule
from snpcore.utils.arguments import check_integer
from snpcore.utils.arrays import FloatArray, IntArray
from snpcore.utils.docstrings import inherit_parameters
from snpcore.utils.executors import map_tasks

if TYPE_CHECKING:
    from concurrent.futures import Executor

#: Limits the memory of the search: in a large, stratified study most SNPs pass IterMMPC.
_MAX_CANDIDATES = 20_000
_FOLDS_PER_BATCH = 10
_INITIAL_PATH_LENGTH = 64
#: Ratio between consecutive path lengths at which the held-out z is evaluated.
_GRID_RATIO = 2**0.5
#: Signal is declared if the held-out z at any path length reaches `SIGNAL_Z + _SHORT_PATH_Z /
#: sqrt(length)`, which has a false-positive rate under 5% (benches/false_signal.py). The threshold
#: is far above 1.64 because several lengths are tested, each fold's samples train the other folds,
#: and the strongest spurious associations start every fold's path.
SIGNAL_Z = 3.2
_SHORT_PATH_Z = 2.0
#: Path lengths whose z is at least this far below the maximum get weight 0 in the average.
_Z_RANGE = 3.0
#: Expected inflation of max z² from selecting the path length (winner's curse). Uncorrected, it
#: would inflate the calibration slope.
_SELECTION_BIAS = 2.0
_MAX_AVERAGING_GAIN = 3.0


@inherit_parameters(iter_mmpc, opt_nbc)
@dataclass(frozen=True)
class Nbc(MmpcOptions, Method):
    """Options of the "nbc" learner: naive Bayes on SNPs selected in inner cross-validation.

    Snp2Bin, IterMMPC and the forward phase of OptNBC run in each inner fold. The held-out samples
    determine the number of SNPs and the calibration, and the folds' classifiers are averaged. If
    they show no signal, the model predicts the base rate.

    Parameters
    ----------
    inner_folds : int
        Number of inner cross-validation folds, which determine the model's size and calibration.

    References
    ----------
    Liu et al. (2021). Precise diagnosis of three top cancers using dbGaP data.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> model = snpcore.fit(study, "nbc", inner_folds=5, max_features=20, groups=None)
    >>> model.snps.columns[-1]
    'fold_share'
    """

    inner_folds: int = 10
    max_features: int = OptNbcOptions.max_features

    def __post_init__(self) -> None:
        super().__post_init__()
        check_integer("inner_folds", self.inner_folds, 2, 100)
        check_integer("max_features", self.max_features, 1)

    @property
    def n_group_folds(self) -> int:
        return self.inner_folds

    def learn(self, train_set: NullModel, *, seed: int, threads: int | None) -> Model:
        return self.learn_with_executor(None, train_set, seed, threads)

    def learn_with_executor(
        self, executor: "Executor | None", train_set: NullModel, seed: int, threads: int | None
    ) -> Model:
        """Run each inner fold's selection as a task on `executor`, then average the folds.

        Without an executor, folds are batched so that they share passes over the genotypes.
        """
        folds = assign_folds(
            train_set, self.inner_folds, np.random.default_rng(seed), "inner_folds"
        )
        subsets = [train_set.subset(folds != fold) for fold in range(self.inner_folds)]
        stride = 1 if executor else _FOLDS_PER_BATCH
        tasks = [(subsets[i : i + stride], seed + i) for i in range(0, len(subsets), stride)]
        batches = map_tasks(partial(self._run_task, threads), tasks, executor, "Selecting")
        candidates = enumerate(chain.from_iterable(batches))
        paths = [FoldPath(subsets[fold], folds == fold, snps) for fold, snps in candidates]
        return _combine_paths(train_set, paths, folds, self.max_features, threads)

    def _run_task(self, threads: int | None, task: tuple[list[NullModel], int]) -> list[CodedSnps]:
        null_models, seed = task
        return self.select_candidates(null_models, CodingRule(), seed, threads, _MAX_CANDIDATES)


def _combine_paths(
    train_set: NullModel,
    paths: list[FoldPath],
    folds: IntArray,
    max_length: int,
    threads: int | None,
) -> Model:
    """Average the folds' classifiers, truncated and calibrated by their held-out scores."""
    lengths, z_scores, scores = _extend_paths(train_set, paths, folds, max_length, threads)
    max_z = float(z_scores.max())
    details = {"held_out_z": round(max_z, 6)}
    if np.all(z_scores < SIGNAL_Z + _SHORT_PATH_Z / np.sqrt(lengths)):
        return build_base_rate_model(train_set, "nbc", details)

    # Strong and weak SNPs favor different path lengths, so average over the lengths with weights
    # exp(z), after standardizing the score of each.
    score_sds = np.maximum(scores.std(axis=1), 1e-9)
    length_weights = np.exp(z_scores - max_z) * (z_scores > max_z - _Z_RANGE) / score_sds
    length_weights /= length_weights.sum()
    step_weights = length_weights @ (np.arange(lengths[length_weights > 0][-1]) < lengths[:, None])
    for path in paths:
        path.shrink_weights(step_weights)
    held_out_scores = length_weights @ scores
    gain = _estimate_averaging_gain(train_set, paths, held_out_scores, threads)
    shrinkage = 1 - _SELECTION_BIAS / max_z**2
    coefficients, slope = _calibrate_scores(train_set, held_out_scores, gain, shrinkage)

    all_indices = np.concatenate([path.snp_indices for path in paths])
    indices, inverse, counts = np.unique(all_indices, return_inverse=True, return_counts=True)
    mean_weights = np.zeros((len(indices), 4))
    np.add.at(mean_weights, inverse, np.concatenate([path.weights for path in paths]) / len(paths))
    mean_weights = center_weights(train_set, indices, mean_weights, False, threads)[0]
    intercept = coefficients[0] if train_set.offset is None else 0.0
    weights, columns = slope * mean_weights, {"fold_share": counts / len(paths)}
    expert = build_expert(train_set, indices, weights, intercept, columns=columns, threads=threads)
    details |= {"signal": True, "path_length": int(lengths[np.argmax(z_scores.round(9))])}
    return build_model(train_set, "nbc", expert, coefficients=coefficients, details=details)


def _extend_paths(
    train_set: NullModel,
    paths: list[FoldPath],
    folds: IntArray,
    max_length: int,
    threads: int | None,
) -> tuple[IntArray, FloatArray, FloatArray]:
    """Double the length of `paths` until the held-out z has peaked, up to `max_length`.

    Return a geometric grid of lengths, and the z and the held-out scores at each length.
    """
    length = min(_INITIAL_PATH_LENGTH, max_length)
    while True:
        options = OptNbcOptions(stop_accuracy=None, backward=None, max_features=length)
        exponents = np.arange(np.log(length) / np.log(_GRID_RATIO) + 1)
        lengths = np.unique(np.minimum(np.round(_GRID_RATIO**exponents), length).astype(np.int64))
        scores = np.empty((len(lengths), len(folds)))
        for path in paths:
            path.extend(options, threads)
            scores[:, path.is_held_out] = path.score_prefixes(train_set.study, lengths, threads)
        z_scores = _compute_score_z(train_set, scores, folds)
        is_increasing = z_scores[-1] > 0.95 * z_scores.max() and z_scores.max() > SIGNAL_Z * 2 / 3
        is_exhausted = length == max_length or all(len(path.snp_indices) < length for path in paths)
        if is_exhausted or not is_increasing:
            return lengths, z_scores, scores
        length = min(2 * length, max_length)


def _compute_score_z(train_set: NullModel, scores: FloatArray, folds: IntArray) -> FloatArray:
    """Return the score test's z for each row of `scores`, adjusted for fold and design."""
    status = train_set.study.status
    probability = expit(compute_log_odds(train_set.design, train_set.coefficients))
    sd = np.sqrt(probability * (1 - probability))
    nuisance = np.column_stack([folds[:, None] == np.unique(folds), train_set.design])
    residuals = _compute_residuals(scores.T * sd[:, None], nuisance * sd[:, None])
    terms = residuals * ((status - probability) / sd)[:, None]
    # Use the larger of the model-based and the cluster-robust variance: relatives contribute
    # correlated terms, and a few cases with a rare genotype can dominate the sum.
    group_terms = terms - terms.mean(axis=0)
    if train_set.groups is not None:
        group_terms = np.column_stack([np.bincount(train_set.groups, x) for x in group_terms.T])
    variance = np.maximum((residuals**2).sum(axis=0), (group_terms**2).sum(axis=0))
    return np.asarray(terms.sum(axis=0) / np.sqrt(np.maximum(variance, 1e-12)))


def _estimate_averaging_gain(
    train_set: NullModel, paths: list[FoldPath], held_out_scores: FloatArray, threads: int | None
) -> float:
    """Return the within-class score variance of one fold's model over that of their average."""
    study = train_set.study
    predictors = np.column_stack([np.ones(study.n_samples), study.status, train_set.design])
    fold_variance = _compute_residuals(held_out_scores, predictors).var()
    # The models trained on a sample overfit it equally, so the variance between their scores
    # estimates only the noise that averaging removes.
    is_training = ~np.array([path.is_held_out for path in paths])
    scores = np.array([path.score(study, threads) for path in paths])
    n_folds = len(paths)
    noise_variance = scores.var(axis=0, where=is_training).mean() * (n_folds - 1) ** 2 / n_folds
    noise_variance /= max(n_folds - 2, 1)
    return float(1 / max(1 - noise_variance / max(fold_variance, 1e-12), 1 / _MAX_AVERAGING_GAIN))


def _calibrate_scores(
    train_set: NullModel, held_out_scores: FloatArray, gain: float, shrinkage: float
) -> tuple[FloatArray, float]:
    """Return the intercept and design coefficients, and the slope of the averaged score.

    The slope fitted to `held_out_scores` is multiplied by the averaging `gain` and by `shrinkage`,
    which corrects the selection bias.
    """
    study = train_set.study
    # Platt's smoothed targets keep the slope finite under complete separation.
    targets = np.where(study.status, 1 - 1 / (study.n_cases + 2), 1 / (study.n_controls + 2))
    betas = fit_logistic(np.column_stack([train_set.design, held_out_scores]), targets)
    coefficients, slope = betas[:-1], float(betas[-1])
    # The mean log-odds shifts in proportion to the variance of the log-odds, so rescale the shift
    # together with the slope.
    null_mean = compute_log_odds(train_set.design, train_set.coefficients).mean()
    mean_shift = compute_log_odds(train_set.design, coefficients).mean() - null_mean
    coefficients[0] += (gain * shrinkage**2 - 1) * mean_shift
    return coefficients, gain * shrinkage * slope


def _compute_residuals(values: FloatArray, predictors: FloatArray) -> FloatArray:
    """Return the residuals of the least-squares regression of `values` on `predictors`."""
    return np.asarray(values - predictors @ np.linalg.lstsq(predictors, values)[0])
