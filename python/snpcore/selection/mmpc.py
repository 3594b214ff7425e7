"""Conditional independence tests, MMPC and IterMMPC on coded SNPs."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from snpcore import _core
from snpcore.data.snp_selectors import get_snp_indices
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.regression.null_model import NullModel
from snpcore.selection.snp2bin import CodedSnps, Coding, CodingRule, to_coding
from snpcore.utils.arguments import (
    check_argument_types,
    check_choice,
    check_integer,
    check_range,
    check_seed,
    select_options,
)
from snpcore.utils.p_values import make_p_columns
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    import pandas as pd

#: Maximum conditioning set size k: a table has 2 ** (k + 2) cells, and MMPC tests every subset.
_MAX_K = 5


@dataclass(frozen=True)
class MmpcOptions:
    """Options of IterMMPC, or of plain MMPC if `group_size` is None."""

    alpha: float = 0.1
    max_k: int = 2
    test: str = "g2"
    group_size: int | None = 10
    tolerance: float = 0.01

    def __post_init__(self) -> None:
        check_range("alpha", self.alpha, 1e-300, 1)
        check_integer("max_k", self.max_k, 0, _MAX_K)
        check_choice("test", self.test, ["g2", "chi2"])
        check_range("tolerance", self.tolerance, 0, 1)
        if self.group_size is not None:
            check_integer("group_size", self.group_size, 2)

    @property
    def is_pearson(self) -> bool:
        return self.test == "chi2"

    def select_candidates(
        self,
        null_models: Sequence[NullModel],
        rule: CodingRule | None,
        seed: int,
        threads: int | None,
        max_count: int | None = None,
    ) -> list[CodedSnps]:
        """Code and select SNPs under each of `null_models`, the i-th with `seed` + i.

        If `rule` is None, each genotype state is a separate level. If more than `max_count` SNPs
        are selected, those with the smallest p-values are kept.
        """
        packed, labels = null_models[0].study.packed, [model.labels for model in null_models]
        with create_runner(threads, "Selecting") as runner:
            results = _core.selection.select_candidates(runner, packed, labels, rule, self, seed)
        top_rows = (np.sort(np.argsort(x["ln_p"], kind="stable")[:max_count]) for x in results)
        pairs = zip(results, top_rows, strict=True)
        return [CodedSnps(result["snps"][rows], result["levels"][rows]) for result, rows in pairs]


@check_argument_types
def mmpc(
    coding: Coding | Study,
    *,
    alpha: float = MmpcOptions.alpha,
    max_k: int = MmpcOptions.max_k,
    test: str = MmpcOptions.test,
    threads: int | None = None,
) -> "pd.DataFrame":
    """Select SNPs by the max-min parents and children (MMPC) algorithm.

    A SNP is kept unless a set of up to `max_k` other selected SNPs makes it conditionally
    independent of status. The time is cubic in the number of selected SNPs, so use `iter_mmpc`
    for genome-wide data.

    Parameters
    ----------
    coding : Coding or Study
        Result of `snp2bin`, or a study to code with its defaults.
    alpha : float
        Significance level of MMPC's conditional independence tests. A SNP is removed if any of its
        tests has a larger p-value.
    max_k : int
        Maximum number of SNPs in a conditioning set, from 0 to 5.
    test : {"g2", "chi2"}
        Test statistic: the likelihood ratio G² ("g2") or Pearson's chi-square ("chi2").
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    DataFrame
        One row per SNP in order of selection, indexed by SNP index. The columns are
        `chrom`, `pos`, `id`, `a1`, `a2`, `coding` and `chi2`, as in `Coding.table`.

    References
    ----------
    Liu et al. (2021), "Precise diagnosis of three top cancers using dbGaP data".

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> selected = snpcore.mmpc(study, alpha=0.01)
    >>> bool(selected["id"].isin(study.effects["id1"]).any())
    True
    """
    return _select_snps(coding, MmpcOptions(alpha, max_k, test, None), 0, threads)


@check_argument_types
def iter_mmpc(
    coding: Coding | Study,
    *,
    alpha: float = MmpcOptions.alpha,
    max_k: int = MmpcOptions.max_k,
    test: str = MmpcOptions.test,
    group_size: int | None = MmpcOptions.group_size,
    tolerance: float = MmpcOptions.tolerance,
    seed: int = 0,
    threads: int | None = None,
) -> "pd.DataFrame":
    """Select SNPs genome-wide by repeated MMPC in random groups (IterMMPC).

    It keeps the SNPs that are associated with status both marginally and conditionally on the most
    associated SNP. Each round then shuffles them into groups and runs `mmpc` in each group.

    Parameters
    ----------
    coding : Coding or Study
        Result of `snp2bin`, or a study to code with its defaults.
    alpha : float
        Significance level of MMPC's conditional independence tests. A SNP is removed if any of its
        tests has a larger p-value.
    max_k : int
        Maximum number of SNPs in a conditioning set, from 0 to 5.
    test : {"g2", "chi2"}
        Test statistic: the likelihood ratio G² ("g2") or Pearson's chi-square ("chi2").
    group_size : int or None
        Approximate number of SNPs in each random group of IterMMPC.

        None runs MMPC once on all SNPs.
    tolerance : float
        IterMMPC stops after a round that removes less than this fraction of the SNPs, or none.
    seed : int
        Seed of the random number generator.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    DataFrame
        One row per selected SNP, indexed by SNP index. The columns are
        `chrom`, `pos`, `id`, `a1`, `a2`, `coding` and `chi2`, as in `Coding.table`.
        `attrs["sizes"]` holds the number of SNPs that remain after each step.

    References
    ----------
    Liu et al. (2021), "Precise diagnosis of three top cancers using dbGaP data".

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> selected = snpcore.iter_mmpc(snpcore.snp2bin(study))
    >>> int(selected.attrs["sizes"][-1]) == len(selected)
    True
    """
    check_seed(seed)
    return _select_snps(coding, select_options(MmpcOptions, locals()), seed, threads)


@check_argument_types
def ci_test(
    coding: Coding | Study,
    snps: ArrayLike,
    given: ArrayLike = (),
    *,
    test: str = MmpcOptions.test,
    threads: int | None = None,
) -> "pd.DataFrame":
    """Test coded SNPs for conditional independence of status, given other coded SNPs.

    The statistic is summed over the cells of the conditioning SNPs. The p-values are not corrected
    for the choice of coding.

    Parameters
    ----------
    coding : Coding or Study
        Result of `snp2bin`, or a study to code with its defaults.
    snps : array_like
        Indices or IDs of the SNPs to test.
    given : array_like
        Indices or IDs of up to 5 conditioning SNPs: one list for all tests, or one row per test.
    test : {"g2", "chi2"}
        Test statistic: the likelihood ratio G² ("g2") or Pearson's chi-square ("chi2").
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    DataFrame
        One row per test: `statistic`, `df` (degrees of freedom), `samples` (the number called at
        all its SNPs), `skipped` (whether the table is too sparse for a reliable test), `p_value`
        and `log10_p`.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> tests = snpcore.ci_test(study, ["snp1", "snp2"], given=["snp30"])
    >>> tests[["statistic", "df", "samples", "skipped", "p_value", "log10_p"]].shape
    (2, 6)
    """
    import pandas as pd

    is_pearson, coding = MmpcOptions(test=test).is_pearson, to_coding(coding, threads)
    targets = get_snp_indices(coding.study, "snps", snps).ravel()
    subsets = np.atleast_2d(get_snp_indices(coding.study, "given", given))
    if subsets.ndim > 2 or len(subsets) not in (1, len(targets)) or subsets.shape[1] > _MAX_K:
        raise SnpcoreError(
            f"given: expected up to {_MAX_K} SNPs, in 1 row or one per test "
            f"({len(targets):,}), found shape {subsets.shape}"
        )
    tests = np.empty((len(targets), 1 + subsets.shape[1]), dtype=np.uintp)
    tests[:, 0], tests[:, 1:] = targets, subsets
    variables = coding.get_coded_snps(np.arange(coding.study.n_snps))
    with create_runner(threads, "Testing") as runner:
        columns = _core.selection.test_independence(
            runner, coding.study.packed, coding.null_model.labels, variables, tests, is_pearson
        )
    ln_p = columns.pop("ln_p")
    return pd.DataFrame(columns | make_p_columns(ln_p), copy=False)


def _select_snps(
    source: Coding | Study, options: MmpcOptions, seed: int, threads: int | None
) -> "pd.DataFrame":
    coding = to_coding(source, threads)
    with create_runner(threads, "Selecting") as runner:
        [result] = _core.selection.select_candidates(
            runner, coding.study.packed, [coding.null_model.labels], coding.levels, options, seed
        )
    table = coding.get_rows(result["snps"])
    table.attrs["sizes"] = result["sizes"]
    return table
