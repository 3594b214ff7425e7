"""ProbSNP (Yuan, Zhang and Wang): susceptibility SNPs, and one- and two-locus disease models."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from snpcore import _core
from snpcore.association.disease_models import find_disease_models
from snpcore.association.mixed_scan import MixedTests
from snpcore.association.probsnp_options import ProbSnpOptions
from snpcore.association.scan import ScanPart, ScanResult, scan_snps
from snpcore.data.study import Study
from snpcore.regression.null_model import (
    DEFAULT_STRUCTURE,
    NO_STRUCTURE,
    NullModel,
    check_structure_options,
)
from snpcore.selection.snp2bin import CodingRule
from snpcore.structure.ld import LOCAL_DISTANCE, clump_snps, compute_pair_ld, extend_by_ld
from snpcore.utils.arguments import check_argument_types, select_options
from snpcore.utils.arrays import BoolArray, FloatArray, IntArray, TableLike
from snpcore.utils.formatting import DisplayMixin
from snpcore.utils.logging import log
from snpcore.utils.p_values import FdrCurve, make_p_columns
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    import pandas as pd

#: Percentage of the samples that is subsampled for each stability column.
_STABILITY_PERCENTS = {"stability_75": 75, "stability_90": 90}


@dataclass(frozen=True, eq=False)
class _SingleLocusStatistics:
    """Single-locus statistics of every analyzed SNP."""

    ln_probability: FloatArray
    ln_p: FloatArray
    fdr: FdrCurve

    def to_columns(self, snps: IntArray | slice) -> dict[str, Any]:
        return {
            **make_p_columns(self.ln_probability[snps], "probability", "log10_probability"),
            **make_p_columns(self.ln_p[snps]),
            "q_value": self.fdr.get_q_values(self.ln_p[snps]),
        }


@dataclass(frozen=True, eq=False, repr=False)
class ProbSnpResult(DisplayMixin):
    """The result of `probsnp`: selected SNPs, LD blocks and disease models.

    Attributes
    ----------
    study : Study
        The analyzed samples and SNPs.
    snps : DataFrame
        One row per analyzed SNP, in study order, with these columns:

        - `chrom`, `pos`, `id`, `a1`, `a2`: the SNP.
        - `probability`, `log10_probability`: the ProbSNP probability. Low values suggest
          association.
        - `p_value`, `log10_p`, `q_value`: the trend test, and its Benjamini-Hochberg q-value.
        - `selected`, `extended`, `representative`: whether the SNP is selected, is selected only
          through LD, and is the lead SNP of its LD block.
        - `stability_75`, `stability_90`: fraction of the subsamples, of 75% and 90% of each class,
          in which a selected SNP passes the thresholds again.
    selected : DataFrame
        The selected SNPs in rank order. It has the columns of `snps`, the ID of the lead SNP
        (`represented_by`), and `r2` and `d_prime` with that SNP.
    models : DataFrame
        One row per disease model, single-locus models first, with these columns:

        - `id1`, `id2`: the SNPs. `id2` is empty for a single-locus model.
        - `probability`, `log10_probability`: the ProbSNP probability.
        - `p_value`, `log10_p`, `p_adjusted`: the trend or interaction test, and its Bonferroni
          correction.
        - `p_fisher`: Fisher's exact test of the major allele or major-major haplotype, not
          corrected for selection.
        - `r2`, `d_prime`, `distance`, `local`: a pair's LD, its distance in base pairs, and whether
          that is at most 1 Mb.

    Examples
    --------
    >>> import snpcore
    >>> result = snpcore.probsnp(snpcore.simulate(100, 100, 50, causal=1), subsamples=0)
    >>> len(result.snps), len(result.selected) == int(result.snps["selected"].sum())
    (50, True)
    """

    study: Study
    models: "pd.DataFrame"
    selected: "pd.DataFrame"
    _statistics: _SingleLocusStatistics
    #: The SNP index in `study` of each row of `selected`.
    _selected_indices: IntArray

    @cached_property
    def columns(self) -> dict[str, Any]:
        """The statistics columns of `snps`, as arrays."""
        columns = self._statistics.to_columns(slice(None))
        defaults = dict.fromkeys(["selected", "extended", "representative"], False)
        for name, value in (defaults | dict.fromkeys(_STABILITY_PERCENTS, np.nan)).items():
            columns[name] = np.full(self.study.n_snps, value)
            columns[name][self._selected_indices] = self.selected[name]
        return columns

    @cached_property
    def snps(self) -> "pd.DataFrame":
        """The statistics of every analyzed SNP, in study order."""
        import pandas as pd

        return pd.concat([self.study.snps, pd.DataFrame(self.columns, copy=False)], axis=1)

    def _get_display_blocks(self) -> "list[str | pd.DataFrame]":
        n_pairs = int((self.models["id2"] != "").sum())
        summary = (
            f"ProbSNP: {len(self.selected):,} of {self.study.n_snps:,} SNPs selected, in "
            f"{self.selected['representative'].sum():,} LD blocks. Models: "
            f"{len(self.models) - n_pairs:,} single-locus, {n_pairs:,} two-locus."
        )
        table = self.models[["id1", "id2", "probability", "p_value", "p_adjusted", "p_fisher"]]
        return [summary, table]


@dataclass(frozen=True)
class _SnpCutoffs:
    """Thresholds that select a SNP on its own statistics, before LD extension."""

    #: A SNP must pass either threshold. None or 0 disables a threshold.
    theta: float | None
    p_threshold: float | None

    def select_snps(self, ln_probability: FloatArray, ln_p: FloatArray) -> BoolArray:
        is_selected = np.zeros(len(ln_p), dtype=bool)
        for ln_values, cutoff in (ln_probability, self.theta), (ln_p, self.p_threshold):
            if cutoff:
                is_selected |= ln_values <= np.log(cutoff)
        return is_selected


@check_argument_types
def probsnp(
    study: Study,
    theta: float = ProbSnpOptions.theta,
    *,
    method: str = ProbSnpOptions.method,
    p_threshold: float = ProbSnpOptions.p_threshold,
    extend: bool = ProbSnpOptions.extend,
    extend_ld: float = ProbSnpOptions.extend_ld,
    window: int = ProbSnpOptions.window,
    block_ld: float = ProbSnpOptions.block_ld,
    ld_measure: str = ProbSnpOptions.ld_measure,
    n_single: int | str | None = None,
    k: int | None = None,
    delta: float | None = None,
    pair_snps: int = ProbSnpOptions.pair_snps,
    subsamples: int = ProbSnpOptions.subsamples,
    covariates: TableLike = None,
    strata: TableLike = None,
    components: int | None = None,
    structure: str = DEFAULT_STRUCTURE,
    seed: int = 0,
    threads: int | None = None,
) -> ProbSnpResult:
    """Select susceptibility SNPs with ProbSNP, and find one- and two-locus disease models.

    SNPs are selected by their joint probability with status or by their trend test, and clumped
    into linkage disequilibrium (LD) blocks. The lead SNP of each block represents it. Single
    representatives and disjoint pairs of them (epistasis) are the candidate disease models. To find
    pairs without marginal effects, use `scan_pairs`.

    The p-values are adjusted as in `scan` and `scan_pairs`. The probability cannot be adjusted, so
    the calibrated method then ignores `theta`. The published method does not look for structure.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
    theta : float
        Select SNPs with a ProbSNP probability of at most this value. The calibrated method ignores
        it if the tests are adjusted for anything.
    method : {"calibrated", "published"}
        Ranking and significance rule. "calibrated" ranks by p-value and reports only the models
        that are significant after Bonferroni correction. "published" ranks by probability and
        applies no significance test.
    p_threshold : float
        Also select SNPs with a trend p-value of at most this value. The published method ignores
        it.
    extend : bool
        Also select SNPs that are in LD with a selected SNP.
    extend_ld : float
        Minimum LD with a selected SNP for extension.
    window : int
        Maximum distance from a selected SNP for extension, in base pairs.
    block_ld : float
        Minimum LD at which a SNP represents a lower-ranked selected SNP within 1 Mb.
    ld_measure : {"r2", "d_prime"}
        LD measure for extension and blocks.
    n_single : int or "fisher", optional
        Maximum number of single-locus models. "fisher" stops at the smallest Fisher p-value among
        the first 12. Default: no limit, or 1 for the published method.
    k : int, optional
        Maximum number of two-locus models. 0 skips the pair search. Default: no limit, or 3 for the
        published method without `delta`.
    delta : float, optional
        Stop at a pair whose p-value (probability, for the published method) exceeds the first
        pair's by more than this. Default: no limit.
    pair_snps : int
        Maximum number of top-ranked representatives in the pair search, which takes quadratic time.
    subsamples : int
        Number of random subsamples of each size (75% and 90%) for selection stability. 0 skips
        them.
    covariates : path, DataFrame or array_like, optional
        Table of covariates by sample to adjust for, such as age and sex.
    strata : path, DataFrame or array_like, optional
        One-column table of each sample's stratum. Cases are compared with controls within strata.
    components : int, optional
        Number of principal components of ancestry to adjust for. Default: those that show
        ancestry, or 0 if `structure` is "none".
    structure : {"auto", "none"}
        "auto" looks for ancestry and relatedness, and adjusts for them with a mixed model. "none"
        adjusts only for `covariates`, `strata` and `components`.
    seed : int
        Seed of the random number generator.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.

    Returns
    -------
    ProbSnpResult
        The statistics of every SNP, the selected SNPs and the disease models.

    References
    ----------
    Yuan, Zhang and Wang, the ProbSNP method.

    Examples
    --------
    >>> import snpcore
    >>> study = snpcore.simulate(100, 100, 50, causal=1)
    >>> result = snpcore.probsnp(study, method="published", theta=1, k=1, subsamples=0)
    >>> len(result.models)  # one single-locus and one two-locus model
    2
    """
    options = select_options(ProbSnpOptions, locals())
    check_structure_options(structure, components)
    if options.is_published and study.sex_chromosomes:
        log.warning("The published method cannot adjust for sex, so X, Y and MT are excluded.")
        study = replace(study, sex_chromosomes=False)
    is_scan = not options.is_published
    null_model = NullModel.from_study(study, covariates, strata, threads=threads, for_scan=is_scan)
    mode = NO_STRUCTURE if options.is_published else structure
    return run_probsnp(null_model.with_structure(mode, components, screen=True), options, threads)


def run_probsnp(
    null_model: NullModel,
    options: ProbSnpOptions,
    threads: int | None,
    scan: ScanResult | None = None,
) -> ProbSnpResult:
    """Run ProbSNP on the SNPs of `null_model`. `scan` is their scan, if it has been run."""
    import pandas as pd

    study, measure = null_model.study, options.ld_measure
    needs_scan = null_model.is_adjusted or study.has_dosages or null_model.sex is not None
    scan = (scan or scan_snps(null_model, threads=threads)) if needs_scan else None
    parts = scan.parts if scan else [ScanPart(None, null_model, null_model)]
    ln_probability, ln_p = _score_single_loci(study, threads, 0 if scan else -np.inf)
    ln_p = scan.columns["log10_p_trend"] * np.log(10) if scan else ln_p
    is_selected = is_passing = np.zeros(study.n_snps, bool)
    for part in parts:
        indices, cutoffs = ... if part.snps is None else part.snps, _get_cutoffs(part, options)
        is_passing[indices] = cutoffs.select_snps(ln_probability[indices], ln_p[indices])
    if options.extend:
        min_ld = options.extend_ld
        is_selected = extend_by_ld(study, is_passing, measure, min_ld, options.window, threads)
    snp_order = np.flatnonzero(is_selected)
    scores = (ln_probability if options.is_published else ln_p)[snp_order]
    snp_order = snp_order[np.argsort(scores, kind="stable")]
    selected_model = null_model.select_snps(snp_order)
    leads = clump_snps(selected_model.study, measure, options.block_ld, LOCAL_DISTANCE, threads)
    is_lead = leads == np.arange(len(leads))
    lead_snps = snp_order[is_lead]

    statistics = _SingleLocusStatistics(ln_probability, ln_p, FdrCurve.from_ln_p(ln_p))
    snps, rng = selected_model.study.snps, np.random.default_rng(options.seed)
    lead_pairs = np.column_stack([np.arange(len(leads)), leads])
    r2, d_prime = compute_pair_ld(selected_model.study, lead_pairs, threads).T
    columns = dict(snps.items()) | statistics.to_columns(snp_order)
    columns |= {"selected": True, "extended": ~is_passing[snp_order], "representative": is_lead}
    for name, percent in _STABILITY_PERCENTS.items():
        columns[name] = np.full(len(snp_order), np.nan)
        for part in parts:
            is_in_part, tests = _select_tests(part, snp_order)
            cutoffs, n_draws = _get_cutoffs(part, options), options.subsamples
            columns[name][is_in_part] = _estimate_stability(
                tests, cutoffs, percent, n_draws, rng, threads
            )
    columns |= {"represented_by": snps["id"].array.take(leads), "r2": r2, "d_prime": d_prime}
    # If any lead SNP is on X, every pair is adjusted for sex.
    null_model = parts[-1 if _select_tests(parts[-1], lead_snps)[0].any() else 0].null_model
    lead_study, n_tests = null_model.study.subset(snps=lead_snps), statistics.fdr.n_tests
    models = find_disease_models(
        null_model,
        lead_study,
        ln_probability[lead_snps],
        ln_p[lead_snps],
        n_tests,
        options,
        threads,
    )
    return ProbSnpResult(study, models, pd.DataFrame(columns), statistics, snp_order)


def _get_cutoffs(part: ScanPart, options: ProbSnpOptions) -> _SnpCutoffs:
    if options.is_published:
        return _SnpCutoffs(options.theta, None)
    # The probability cannot be adjusted, so `theta` would select confounded SNPs.
    return _SnpCutoffs(None if part.null_model.is_adjusted else options.theta, options.p_threshold)


def _select_tests(part: ScanPart, snps: IntArray) -> tuple[BoolArray, NullModel | MixedTests]:
    """Mask those of the scan's `snps` that are in `part`, and return their tests on hard calls."""
    is_in_part = np.ones(len(snps), bool) if part.snps is None else np.isin(snps, part.snps)
    indices = snps if part.snps is None else np.searchsorted(part.snps, snps[is_in_part])
    return is_in_part, part.tests.select_snps(indices).with_hard_calls()


def _score_single_loci(
    study: Study, threads: int | None, ln_skip: float
) -> tuple[FloatArray, FloatArray]:
    """Return each SNP's ln probability, and its unadjusted ln p if the former exceeds `ln_skip`."""
    with create_runner(threads, "Scanning SNPs") as runner:
        values = _core.association.score_single_loci(
            runner, study.packed, study.scatter_labels(), ln_skip
        )
    return values[0::2], values[1::2]


def _select_in_subsample(
    tests: NullModel | MixedTests, cutoffs: _SnpCutoffs, threads: int | None
) -> BoolArray:
    """Apply `cutoffs`, without computing the values that cannot change a SNP's selection."""
    if isinstance(tests, MixedTests):
        ln_p = tests.run(CodingRule(), threads)["ln_p_trend"]
        return cutoffs.select_snps(ln_p, ln_p)
    needs_scan = bool(cutoffs.p_threshold) and tests.is_adjusted
    ln_theta = np.log(cutoffs.theta) if cutoffs.theta else -np.inf
    ln_skip = 0 if needs_scan or not cutoffs.p_threshold else ln_theta
    ln_probability, ln_p = _score_single_loci(tests.study, threads, ln_skip)
    if needs_scan:
        ln_p = scan_snps(tests, threads=threads).columns["log10_p_trend"] * np.log(10)
    return cutoffs.select_snps(ln_probability, ln_p)


def _estimate_stability(
    tests: NullModel | MixedTests,
    cutoffs: _SnpCutoffs,
    percent: int,
    n_draws: int,
    rng: np.random.Generator,
    threads: int | None,
) -> FloatArray:
    """Return each SNP's selection frequency over subsamples of `percent`% of each class."""
    if not (n_draws and tests.study.n_snps):
        return np.full(tests.study.n_snps, np.nan)
    class_indices = [np.flatnonzero(tests.study.status == status) for status in (0, 1)]
    n_selected = np.zeros(tests.study.n_snps)
    with create_runner(threads, f"Subsamples of {percent}%") as runner:
        for draw_index in range(n_draws):
            indices = [rng.permutation(c)[: -(-len(c) * percent // 100)] for c in class_indices]
            subsample = tests.subset(np.concatenate(indices))
            n_selected += _select_in_subsample(subsample, cutoffs, threads)
            runner.report_progress(draw_index + 1, n_draws)
    return n_selected / n_draws
