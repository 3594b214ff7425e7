"""Fitting of a risk model to a whole study."""

from typing import TYPE_CHECKING

from snpcore.data.study import Study
from snpcore.prediction.learners import DEFAULT_METHOD, LearnerOption, create_learner
from snpcore.prediction.model import Model
from snpcore.regression.null_model import DEFAULT_STRUCTURE, RELATIVES, NullModel
from snpcore.utils.arguments import check_argument_types, check_seed
from snpcore.utils.arrays import TableLike
from snpcore.utils.logging import log
from snpcore.utils.runner import limit_blas_threads

if TYPE_CHECKING:
    from concurrent.futures import Executor


@check_argument_types
@limit_blas_threads()
def fit(
    study: Study,
    method: str = DEFAULT_METHOD,
    *,
    covariates: TableLike = None,
    strata: TableLike = None,
    components: int | None = None,
    structure: str = DEFAULT_STRUCTURE,
    groups: TableLike = RELATIVES,
    seed: int = 0,
    threads: int | None = None,
    executor: "Executor | None" = None,
    **options: LearnerOption,
) -> Model:
    """Fit a polygenic risk model to a case-control study.

    The learner selects SNPs and estimates a log-odds weight for each genotype. Covariates become
    part of the model, so scoring requires them; strata and principal components adjust training
    only. With an executor, each inner fold of "nbc" is a task, and any other learner is one task.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    method : {"nbc", "published", "bayes"}
        Learner: "nbc" is naive Bayes, stopped and calibrated on held-out samples; "published" is
        Liu et al.'s pipeline; "bayes" is Bayesian probit regression on all SNPs.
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
    **options
        Options of the learner: the parameters of `Nbc` or `Published`. "bayes" has none.

    Returns
    -------
    Model
        The fitted model. Use `validate` to estimate its accuracy.

    References
    ----------
    Liu et al. (2021). Precise diagnosis of three top cancers using dbGaP data.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(200, 200, 100, causal=3, heritability=0.6)
    >>> model = snpcore.fit(study, inner_folds=5, groups=None)
    >>> model.method, model.details["signal"]
    ('nbc', True)
    """
    check_seed(seed)
    learner = create_learner(method, options)
    n_folds = learner.n_group_folds
    groups, n_folds = (groups, n_folds) if n_folds else (None, 1)
    train_set = NullModel.from_study(study, covariates, strata, groups, n_folds, threads)
    train_set = learner.adjust_for_structure(train_set, structure, components)
    model = learner.learn_with_executor(executor, train_set, seed, threads)
    if "note" in model.details:
        log.warning("%s", model.details["note"])
    return model
