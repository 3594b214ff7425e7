"""Snp2Bin: the binary coding of each SNP that best separates cases from controls."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from snpcore import _core
from snpcore.data.study import Study
from snpcore.regression.null_model import NullModel
from snpcore.utils.arguments import check_argument_types, check_choice
from snpcore.utils.arrays import ByteArray, FloatArray, IndexArray, Int8Array, IntArray, TableLike
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    import pandas as pd

_BASE_NAMES = (
    *("none", "a2_recessive", "heterozygous", "a2_dominant"),
    *("a1_recessive", "homozygous", "a1_dominant", "all"),
)
#: Name of each bit mask of states coded 1. Bits 0 to 2 are copies of a1; bit 3 is a missing call.
CODING_NAMES = [*_BASE_NAMES, "missing", *(f"{name}_or_missing" for name in _BASE_NAMES[1:])]


@dataclass(frozen=True)
class CodingRule:
    """Options of Snp2Bin. The core reads the two properties."""

    missing: str = "ignore"
    rule: str = "chi2"

    def __post_init__(self) -> None:
        check_choice("missing", self.missing, ["ignore", "state"])
        check_choice("rule", self.rule, ["chi2", "majority"])

    @property
    def missing_is_state(self) -> bool:
        return self.missing == "state"

    @property
    def is_majority(self) -> bool:
        return self.rule == "majority"


@dataclass(frozen=True, eq=False)
class CodedSnps:
    """SNP indices and, for each SNP, a bit mask of the genotype states at each level."""

    snps: IndexArray
    levels: ByteArray


@dataclass(frozen=True, eq=False, repr=False)
class Coding:
    """Binary coding of each SNP, as returned by `snp2bin`.

    `ci_test`, `mmpc`, `iter_mmpc` and `opt_nbc` take it as their input.

    Attributes
    ----------
    study : Study
        The study that was coded.
    chi2 : ndarray of shape (n_snps,)
        Chi-square statistic of each SNP's split. It is a maximum over several splits, so it does
        not have a 1-df null distribution.
    levels : ndarray of shape (n_snps, 2)
        Bit masks of the states that are coded 0 and 1. Bits 0 to 2 are the copies of `a1`, and
        bit 3 is a missing call.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> coding = snpcore.snp2bin(study)
    >>> coding.chi2.shape, coding.to_numpy().shape
    ((50,), (200, 50))
    """

    study: Study
    chi2: FloatArray
    levels: ByteArray
    rule: CodingRule
    null_model: NullModel

    @cached_property
    def table(self) -> "pd.DataFrame":
        """One row per SNP: its identity, `coding` (the genotypes coded 1) and `chi2`."""
        return self.get_rows(np.arange(self.study.n_snps))

    def get_rows(self, indices: IntArray) -> "pd.DataFrame":
        """Return the rows of `table` at the SNP `indices`, without building the whole table."""
        names = np.array(CODING_NAMES)[self.levels[indices, 1]]
        table = self.study.get_snps(indices).assign(coding=names, chi2=self.chi2[indices])
        return table.set_axis(np.asarray(indices, dtype=np.int64))

    def get_coded_snps(self, indices: IntArray) -> CodedSnps:
        """Return the SNPs at `indices` with their levels, in the form that the core takes."""
        return CodedSnps(np.ascontiguousarray(indices, dtype=np.uint32), self.levels[indices])

    def to_numpy(self) -> Int8Array:
        """Return the coded genotypes as a matrix.

        Returns
        -------
        ndarray of shape (n_samples, n_snps)
            1 for the genotypes enriched in cases, 0 for the others, and -1 for a call at neither
            level, such as an ignored missing call.
        """
        return apply_levels(self.levels, self.study.to_numpy())

    def __repr__(self) -> str:
        return f"Coding of {len(self.chi2):,} SNPs; the largest chi-square is {self.chi2.max():.2f}"


def apply_levels(levels: ByteArray, calls: Int8Array) -> Int8Array:
    """Return the level (0 or 1) of each call in a samples x SNPs matrix, or -1 for neither."""
    # A missing call is -1, whose two low bits give state 3.
    states = calls.view(np.uint8) & 3
    low, high = (((levels[:, level] >> states) & 1).view(np.int8) for level in (0, 1))
    return np.asarray(2 * high + low - 1)


@check_argument_types
def snp2bin(
    study: Study,
    *,
    missing: str = CodingRule.missing,
    rule: str = CodingRule.rule,
    covariates: TableLike = None,
    strata: TableLike = None,
    threads: int | None = None,
) -> Coding:
    """Code each SNP as the binary variable that best separates cases from controls (Snp2Bin).

    The split of the genotypes corresponds to a dominant, recessive or heterozygous genetic model.
    SNPs that analyses exclude, such as those on X, have a chi-square of 0. With `covariates` or
    `strata`, this stage and those that take its result are stratified.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    missing : {"ignore", "state"}
        Treatment of missing calls: "ignore" excludes them, and "state" codes them as a fourth
        genotype state, as the paper does.
    rule : {"chi2", "majority"}
        Coding rule: "chi2" takes the split with the largest chi-square, and "majority" codes a
        state as 1 if it has more cases than controls.
    covariates : path, DataFrame or array_like, optional
        Table of covariates by sample to adjust for, such as age and sex.
    strata : path, DataFrame or array_like, optional
        One-column table of each sample's stratum. Cases are compared with controls within strata.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    Coding
        The split and the chi-square statistic of each SNP.

    References
    ----------
    Liu et al. (2021), "Precise diagnosis of three top cancers using dbGaP data".

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=2, heritability=0.8)
    >>> snpcore.snp2bin(study).table.columns.tolist()
    ['chrom', 'pos', 'id', 'a1', 'a2', 'coding', 'chi2']
    """
    coding_rule = CodingRule(missing, rule)
    null_model = NullModel.from_study(study, covariates, strata)
    return compute_coding(study, null_model, coding_rule, threads)


def compute_coding(
    study: Study, null_model: NullModel, rule: CodingRule, threads: int | None
) -> Coding:
    """Code every SNP of `study`, using the samples and strata of `null_model`."""
    with create_runner(threads, "Coding") as runner:
        result = _core.selection.code_snps(runner, study.packed, null_model.labels, rule)
    chi2, levels = result["chi2"], result["levels"]
    if null_model.study.packed is not study.packed:
        is_excluded = ~np.isin(study.rows, null_model.study.rows)
        chi2[is_excluded], levels[is_excluded] = 0, (0b111, 0)
    # Later stages index the SNPs of `study`, including those that `null_model` excludes.
    all_snps_study = replace(null_model.study, packed=study.packed)
    return Coding(study, chi2, levels, rule, replace(null_model, study=all_snps_study))


def to_coding(source: Coding | Study, threads: int | None) -> Coding:
    return source if isinstance(source, Coding) else snp2bin(source, threads=threads)
