"""OptNBC and SubOptNBC: greedy feature selection for a naive Bayes classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from snpcore import _core
from snpcore.data.snp_selectors import get_snp_indices
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.regression.folds import assign_folds
from snpcore.regression.null_model import NullModel
from snpcore.selection.snp2bin import CodedSnps, Coding, to_coding
from snpcore.utils.arguments import (
    check_argument_types,
    check_choice,
    check_integer,
    check_range,
    check_seed,
    select_options,
)
from snpcore.utils.arrays import BoolArray, FloatArray, IntArray
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    import pandas as pd

_N_SCORE_FOLDS = 10


@dataclass(frozen=True, eq=False)
class SelectionPath:
    """The steps of a greedy search, each of which adds or removes one feature."""

    #: Indices into the candidates.
    feature_indices: IntArray
    is_added: BoolArray
    score: FloatArray
    #: Leave-one-out accuracy, with the feature set fixed.
    accuracy: FloatArray
    #: Log-odds weight of each genotype state of the step's feature.
    weights: FloatArray
    #: For each stored sample, the final log-odds of its true class: as used by the score, and
    #: by leave-one-out.
    margins: FloatArray
    loo_margins: FloatArray

    @property
    def is_retained(self) -> BoolArray:
        """Mask of the steps whose features are in the final classifier."""
        removed_indices = self.feature_indices[~self.is_added]
        return np.asarray(self.is_added & ~np.isin(self.feature_indices, removed_indices))

    @property
    def features(self) -> IntArray:
        """Indices into the candidates of the final classifier's features."""
        return self.feature_indices[self.is_retained]


@dataclass(frozen=True)
class OptNbcOptions:
    """Options of OptNBC. The defaults are those of the paper's released code."""

    score: str = "training"
    stop_accuracy: float | None = 0.999
    backward: str | None = "highest"
    backward_accuracy: float = 0.995
    smoothing: str = "add_one"
    max_features: int = 2000

    def __post_init__(self) -> None:
        check_choice("score", self.score, ["training", "cv"])
        check_choice("smoothing", self.smoothing, ["add_one", "three_states"])
        check_range("backward_accuracy", self.backward_accuracy, 0, 1)
        check_integer("max_features", self.max_features, 0)
        if self.stop_accuracy is not None:
            check_range("stop_accuracy", self.stop_accuracy, 0, 1)
        if self.backward is not None:
            check_choice("backward", self.backward, ["highest", "lowest"])

    def search_paths(
        self,
        null_model: NullModel,
        candidates: CodedSnps,
        seed: int,
        threads: int | None,
        start: Sequence[int] = (),
        ranks: Sequence[int] = (0,),
    ) -> list[SelectionPath]:
        """Add the `candidates` indexed by `start`, then search greedily, once for each of `ranks`.

        Rank 0 adds the highest-scoring candidate at each step, and rank 1 the second highest.
        """
        study, labels, offset = null_model.study, null_model.labels, None
        if null_model.offset is not None:
            if self.score == "cv":
                raise SnpcoreError(
                    "score: expected 'training' with covariates or strata, found 'cv'"
                )
            offset = study.scatter_values(null_model.offset, np.float64, 0)
        if self.score == "cv":
            folds = assign_folds(null_model, _N_SCORE_FOLDS, np.random.default_rng(seed))
            labels = null_model.split_labels(folds)
        options = {
            "ranks": ranks,
            "max_features": self.max_features,
            "stop_accuracy": np.inf if self.stop_accuracy is None else self.stop_accuracy,
            "backward_accuracy": self.backward_accuracy if self.backward else np.inf,
            "remove_lowest": self.backward == "lowest",
            "cross_validated": self.score == "cv",
            "three_states": self.smoothing == "three_states",
        }
        with create_runner(threads, "Searching") as runner:
            paths = _core.selection.search_features(
                runner, study.packed, labels, offset, candidates, list(start), options
            )
        return [SelectionPath(**steps) for steps in paths]


@check_argument_types
def opt_nbc(
    coding: Coding | Study,
    candidates: "ArrayLike | pd.DataFrame | None" = None,
    *,
    suboptimal: bool = False,
    score: str = OptNbcOptions.score,
    stop_accuracy: float | None = OptNbcOptions.stop_accuracy,
    backward: str | None = OptNbcOptions.backward,
    backward_accuracy: float = OptNbcOptions.backward_accuracy,
    smoothing: str = OptNbcOptions.smoothing,
    max_features: int = OptNbcOptions.max_features,
    seed: int = 0,
    threads: int | None = None,
) -> "pd.DataFrame":
    """Select the features of a naive Bayes classifier by greedy search (OptNBC).

    The forward phase adds the SNP that raises the score most, until the score stops rising. The
    backward phase then removes features while the score does not fall. The defaults are those of
    the paper's released code.

    Parameters
    ----------
    coding : Coding or Study
        Result of `snp2bin`, or a study to code with its defaults.
    candidates : array_like or DataFrame, optional
        Indices or IDs of the candidate SNPs, or the result of `iter_mmpc`. Default: all SNPs.
    suboptimal : bool
        Add the second-best candidate at each step (SubOptNBC).
    score : {"training", "cv"}
        Search objective: the summed log posterior of the true classes, from the training counts
        ("training") or by 10-fold cross-validation ("cv").
    stop_accuracy : float or None
        Leave-one-out accuracy at which the forward phase stops.

        With None, it continues while the score rises.
    backward : {"highest", "lowest"} or None
        The backward phase removes the feature whose removal leaves the "highest" or the "lowest"
        score.

        None skips the backward phase.
    backward_accuracy : float
        The backward phase continues while leave-one-out accuracy exceeds this value.
    smoothing : {"add_one", "three_states"}
        Smoothing of the leave-one-out counts: add-one over two states ("add_one"), or over three
        states with an unsmoothed prior ("three_states").
    max_features : int
        Maximum number of SNPs that OptNBC's forward phase adds.
    seed : int
        Seed of the random number generator.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    DataFrame
        One row per feature in order of selection, indexed by SNP index. The columns are
        `chrom`, `pos`, `id`, `a1`, `a2`, `coding` and `chi2`, as in `Coding.table`, and `score`,
        the classifier's score just after the feature was added.

    References
    ----------
    Liu et al. (2021), "Precise diagnosis of three top cancers using dbGaP data".

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> coding = snpcore.snp2bin(study)
    >>> len(snpcore.opt_nbc(coding, snpcore.iter_mmpc(coding), max_features=1))
    1
    """
    check_seed(seed)
    coding = to_coding(coding, threads)
    snps = np.flatnonzero(coding.chi2) if candidates is None else candidates
    indices = np.unique(get_snp_indices(coding.study, "candidates", snps))
    options, coded_snps = select_options(OptNbcOptions, locals()), coding.get_coded_snps(indices)
    ranks = [int(suboptimal)]
    [path] = options.search_paths(coding.null_model, coded_snps, seed, threads, ranks=ranks)
    return coding.get_rows(indices[path.features]).assign(score=path.score[path.is_retained])
