"""The single-SNP association scan (GWAS)."""

from dataclasses import dataclass
from functools import partial, reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from snpcore import _core
from snpcore.association.mixed_scan import MixedTests, scan_mixed_model
from snpcore.association.snp_tests import ScanColumns, merge_columns, run_snp_tests
from snpcore.data.packed import PackedGenotypes
from snpcore.data.study import Study
from snpcore.errors import SnpcoreError
from snpcore.regression.null_model import DEFAULT_STRUCTURE, NullModel
from snpcore.selection.snp2bin import CODING_NAMES, CodingRule
from snpcore.utils.arguments import check_argument_types, check_integer, check_seed
from snpcore.utils.arrays import Float32Array, Int8Array, IntArray, TableLike
from snpcore.utils.executors import map_tasks
from snpcore.utils.p_values import make_p_columns
from snpcore.utils.runner import create_runner

if TYPE_CHECKING:
    from concurrent.futures import Executor

    import pandas as pd

#: Number of SNP chunks for an executor. Each task runs all permutations on one chunk.
_N_EXECUTOR_CHUNKS = 64
_MEDIAN_CHI2 = 0.454936423119572
#: Lambda uses the SNPs with this many expected copies of the minor allele in the smaller class.
#: With fewer, the chi-square takes too few values for its median to be that of the distribution.
_MIN_LAMBDA_COPIES = 5


@dataclass(frozen=True, eq=False)
class ScanPart:
    """The SNPs of a scan that share a null model: the autosomes, or X."""

    #: Their indices in the scan, or None for all.
    snps: IntArray | None
    #: The model, with all the scan's SNPs in view.
    null_model: NullModel
    #: What reproduces the tests of `snps` alone.
    tests: NullModel | MixedTests


@dataclass(frozen=True, eq=False)
class ScanResult:
    """Scan results as arrays, so that the command can write them without importing pandas."""

    #: The samples and SNPs that were tested.
    study: Study
    columns: dict[str, Any]
    #: What the search for ancestry and relatedness found, and what the tests adjust for.
    description: str
    parts: list[ScanPart]

    @property
    def model_name(self) -> str:
        return "mixed" if isinstance(self.parts[0].tests, MixedTests) else "fixed"

    @property
    def inflation(self) -> float:
        """The genomic inflation factor lambda: median trend chi-square over its null median."""
        study, frequency = self.study, self.columns["a1_frequency"]
        n_copies = (1 - np.abs(1 - 2 * frequency)) * self.columns["called"]
        min_copies = _MIN_LAMBDA_COPIES * study.n_samples / min(study.n_cases, study.n_controls)
        chi2 = self.columns["chi2_trend"]
        valid_chi2 = chi2[(n_copies >= min_copies - 1e-6) & ~np.isnan(chi2)]
        return float(np.median(valid_chi2) / _MEDIAN_CHI2) if len(valid_chi2) else np.nan

    def to_frame(self) -> "pd.DataFrame":
        import pandas as pd

        columns = self.columns | {"coding": pd.Categorical.from_codes(*self.columns["coding"])}
        # Unsigned counts would wrap when users subtract them.
        columns |= {k: v.astype(np.int64) for k, v in columns.items() if v.dtype == np.uint32}
        table = pd.concat([self.study.snps, pd.DataFrame(columns, copy=False)], axis=1)
        table.attrs = {
            "lambda": self.inflation,
            "model": self.model_name,
            "structure": self.description,
        }
        return table


@check_argument_types
def scan(
    study: Study,
    *,
    covariates: TableLike = None,
    strata: TableLike = None,
    components: int | None = None,
    structure: str = DEFAULT_STRUCTURE,
    permutations: int = 0,
    missing: str = CodingRule.missing,
    seed: int = 0,
    threads: int | None = None,
    executor: "Executor | None" = None,
) -> "pd.DataFrame":
    """Test each SNP for association with status: a genome-wide association study (GWAS).

    If the samples show ancestry or relatedness, the trend test is the score test of a logistic
    mixed model, leaving one chromosome out. Otherwise it is the Cochran-Armitage test without
    adjustment, the Cochran-Mantel-Haenszel test with `strata` alone, and the logistic score test
    with `covariates` or `components`. Where the normal approximation fails, as for rare alleles,
    the p-value is exact or a saddlepoint approximation.

    Imputed dosages are tested as such, by the score test. Chromosome X is tested with sex as a
    covariate, and males count 0 or 2 copies.

    Parameters
    ----------
    study : Study
        Genotypes and case-control status.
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
    permutations : int
        Number of status permutations for the max-T adjusted p-value, up to 1,000,000. 0 skips it.
        Related samples cannot be permuted.
    missing : {"ignore", "state"}
        Treatment of missing calls in the Snp2Bin coding. "ignore" uses called samples only, and
        "state" treats a missing call as a fourth genotype.
    seed : int
        Seed of the random number generator.
    threads : int, optional
        Number of threads. Results do not depend on it. Default: all available.
    executor : concurrent.futures.Executor, optional
        Executor that runs the tasks, such as a Dask client's. Default: this process.

    Returns
    -------
    DataFrame
        Summary statistics, one row per SNP. `attrs["lambda"]` is the genomic inflation factor.
        `attrs["model"]` is "mixed" or "fixed", and `attrs["structure"]` says why.

        - `chrom`, `pos`, `id`, `a1`, `a2`: the SNP. Counts and odds refer to `a1`.
        - `coding`, `chi2`: the case-enriched side of the Snp2Bin split, and its score.
        - `chi2_trend`, `p_trend`, `log10_p_trend`: the trend test. Sort by the logarithm, which
          does not underflow.
        - `p_max_t`: with `permutations`, the p-value adjusted for all SNPs.
        - `log_odds_ratio`, `standard_error`: effect per copy of `a1`, by Firth's method under
          separation.
        - `chi2_genotypic`, `p_genotypic`, `log10_p_genotypic`: the test of all three genotypes.
        - `called`, `a1_frequency`: number of samples with a status and a call, and their allele
          frequency.
        - `info`: for imputed data, the imputation quality (r²).
        - `cases_0` to `controls_2`: sample counts by copies of `a1`, in hard calls.

    Examples
    --------
    >>> import snpcore
    >>> table = snpcore.scan(snpcore.simulate(100, 100, 50, causal=1))
    >>> table.nsmallest(3, "log10_p_trend")[["id", "log_odds_ratio", "p_trend"]].shape
    (3, 3)
    """
    null_model = NullModel.from_study(study, covariates, strata, threads=threads, for_scan=True)
    null_model = null_model.with_structure(structure, components, screen=True)
    return scan_snps(null_model, permutations, missing, seed, threads, executor).to_frame()


def scan_snps(
    null_model: NullModel,
    permutations: int = 0,
    missing: str = CodingRule.missing,
    seed: int = 0,
    threads: int | None = None,
    executor: "Executor | None" = None,
) -> ScanResult:
    """Test each SNP against `null_model`. The other parameters are those of `scan`."""
    check_integer("permutations", permutations, 0, 1_000_000)
    check_seed(seed)
    study, rule = null_model.study, CodingRule(missing)
    if permutations and null_model.has_random_effect and null_model.structure.has_relatedness:
        raise SnpcoreError(
            "permutations: expected unrelated samples, found relatedness, under which status is "
            "not exchangeable. Correct p_trend by Bonferroni's method instead"
        )
    results = [_scan_part(*part, rule, threads) for part in null_model.split_by_adjustment()]
    parts = [part for part, _ in results]
    stats = merge_columns(((part.snps, part_stats) for part, part_stats in results), study.n_snps)
    del results
    counts = np.ascontiguousarray(stats.pop("counts")[:, :6].T).reshape(3, 2, -1)
    totals = counts[:, 0] + counts[:, 1]
    n_called = totals[0] + totals[1] + totals[2]
    columns: dict[str, Any] = {"coding": (stats["high"], CODING_NAMES), "chi2": stats["chi2"]}
    columns["chi2_trend"] = stats["chi2_trend"]
    columns |= make_p_columns(stats["ln_p_trend"], "p_trend", "log10_p_trend")
    if permutations:
        part_maxima = (_permute_part(x, permutations, seed, threads, executor) for x in parts)
        maxima = reduce(np.maximum, part_maxima)
        # The maxima are float32, so allow for rounding. A tie counts as an exceedance.
        n_smaller = np.searchsorted(np.sort(maxima), stats["chi2_trend"] * (1 - 1e-5))
        p_max_t = (1 + permutations - n_smaller) / (1 + permutations)
        columns["p_max_t"] = np.where(np.isnan(stats["chi2_trend"]), np.nan, p_max_t)
    columns |= {key: stats[key] for key in ("log_odds_ratio", "standard_error", "chi2_genotypic")}
    columns |= make_p_columns(stats["ln_p_genotypic"], "p_genotypic", "log10_p_genotypic")
    with np.errstate(invalid="ignore"):
        columns |= {"called": n_called, "a1_frequency": (totals[1] / 2 + totals[2]) / n_called}
    columns |= {name: stats[name] for name in ("called", "a1_frequency") if name in stats}
    if study.packed.is_imputed:
        qualities = study.packed.get_qualities(estimate="info" not in stats)
        columns["info"] = np.where(np.isnan(qualities), stats.get("info", np.nan), qualities)
    for label, name in (1, "cases"), (0, "controls"):
        columns |= {f"{name}_{copies}": counts[copies, label] for copies in range(3)}
    return ScanResult(study, columns, null_model.describe_structure(), parts)


def _scan_part(
    snps: IntArray | None, null_model: NullModel, rule: CodingRule, threads: int | None
) -> tuple[ScanPart, ScanColumns]:
    # The mixed model is fitted first, so that `null_model` keeps it for later steps.
    is_mixed = null_model.study.n_snps and null_model.mixed_model is not None
    part_model = null_model if snps is None else null_model.select_snps(snps)
    if is_mixed:
        stats, mixed_tests = scan_mixed_model(part_model, rule, threads)
        return ScanPart(snps, null_model, mixed_tests), stats
    return ScanPart(snps, null_model, part_model), run_snp_tests(part_model, rule, threads)


def _permute_part(
    part: ScanPart, permutations: int, seed: int, threads: int | None, executor: "Executor | None"
) -> Float32Array:
    """Return the largest trend chi-square of the part's hard calls in each permutation."""
    study, labels = part.tests.study, part.null_model.labels
    chunks = np.array_split(np.arange(study.n_snps), _N_EXECUTOR_CHUNKS if executor else 1)
    views = [study.packed.select(chunk) for chunk in chunks if len(chunk)]
    task = partial(_compute_null_maxima, labels, permutations, seed, threads)
    return reduce(np.maximum, map_tasks(task, views, executor, "Permuting"))


def _compute_null_maxima(
    labels: list[Int8Array],
    permutations: int,
    seed: int,
    threads: int | None,
    genotypes: PackedGenotypes,
) -> Float32Array:
    with create_runner(threads, "Permuting") as runner:
        return _core.association.compute_permutation_maxima(
            runner, genotypes, labels, permutations, seed
        )
