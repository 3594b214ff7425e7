"""The single-SNP scan, against PLINK, exact enumeration and dense linear algebra."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from scipy import stats

import snpcore
from oracles import BOUNDARY_SIZES, SEEDS, draw_calls_and_status
from populations import add_missing_calls, create_study, draw_populations, draw_unrelated
from regression_oracles import compute_score_chi2

limit_examples = settings(
    max_examples=10, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.fixture
def run_plink(run_tool, data_directory, tmp_path):
    def run_and_read(suffix, *arguments):
        common_options = "--bfile", data_directory / "exercise", "--allow-no-sex"
        output_options = "--keep-allele-order", "--out", tmp_path / "peer"
        run_tool("plink1.9", *common_options, *arguments, *output_options)
        return pd.read_table(tmp_path / f"peer.{suffix}", sep=r"\s+")

    return run_and_read


def test_counts_and_chi_squares_agree_with_plink(exercise_study, run_plink):
    actual = snpcore.scan(exercise_study, structure="none")
    expected = run_plink("model", "--model", "--cell", 0)
    genotypic_rows, trend_rows = (expected[expected["TEST"] == test] for test in ("GENO", "TREND"))
    for name, column in ("cases", "AFF"), ("controls", "UNAFF"):
        counts = genotypic_rows[column].str.split("/", expand=True).astype(int)
        np.testing.assert_array_equal(actual[[f"{name}_{n}" for n in (2, 1, 0)]], counts)
    # PLINK prints four digits.
    np.testing.assert_allclose(actual["chi2_trend"], trend_rows["CHISQ"], rtol=6e-4, atol=1e-9)
    np.testing.assert_allclose(
        actual["chi2_genotypic"], genotypic_rows["CHISQ"], rtol=6e-4, atol=1e-9
    )


def test_odds_ratios_agree_with_plink(exercise_study, run_plink):
    expected = run_plink(
        "assoc.logistic", "--logistic", "beta", "--to-kb", 9000, "--from-kb", 0, "--chr", 10
    )
    table = snpcore.scan(exercise_study, structure="none")
    merged_table = table.merge(expected, left_on="id", right_on="SNP").dropna()
    assert len(merged_table) > 1000
    np.testing.assert_allclose(
        merged_table["log_odds_ratio"], merged_table["BETA"], rtol=2e-3, atol=2e-4
    )
    wald_z = merged_table["log_odds_ratio"] / merged_table["standard_error"]
    np.testing.assert_allclose(wald_z, merged_table["STAT"], rtol=5e-3, atol=2e-3)


@pytest.mark.parametrize("adjustment", ["strata", "components", "default"])
def test_adjustment_removes_inflation_and_keeps_locus(exercise_study, data_directory, adjustment):
    options = {
        "strata": {"strata": data_directory / "exercise.strata.tsv", "structure": "none"},
        "components": {"components": 2, "structure": "none"},
        "default": {},
    }
    table = snpcore.scan(exercise_study, **options[adjustment])
    unadjusted_table = snpcore.scan(exercise_study, structure="none")
    assert unadjusted_table.attrs["lambda"] == pytest.approx(1.71, abs=0.005)
    assert table.attrs["lambda"] < 1.1
    assert table["id"][table["log10_p_trend"].idxmin()] == "rs870041"


@limit_examples
@given(SEEDS, BOUNDARY_SIZES)
def test_strata_give_cochran_mantel_haenszel_trend(cpu_level, seed, n):
    calls, status = draw_calls_and_status(seed, n + 10, 6)
    strata = np.arange(n + 10) % 3
    actual = snpcore.scan(create_study(calls, status), strata=strata)["chi2_trend"]
    for snp, copies in enumerate(calls.T):
        score_sum = variance = 0
        for stratum in range(3):
            is_in_stratum = (strata == stratum) & (copies >= 0) & (status >= 0)
            if (size := is_in_stratum.sum()) > 1:
                x, y = copies[is_in_stratum], status[is_in_stratum]
                score_sum += (x - x.mean()) @ y
                variance += x.var() * y.var() * size**2 / (size - 1)
        expected = score_sum**2 / variance if variance > 1e-7 else np.nan
        assert actual[snp] == pytest.approx(expected, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize(("n", "n_covariates"), [(255, 1), (513, 6), (1000, 9)])
@pytest.mark.parametrize(("missing_rate", "tolerance"), [(0, 1e-3), (0.02, 0.05)])
def test_covariates_give_logistic_score_test(
    iter_cpu_levels, n, n_covariates, missing_rate, tolerance
):
    """With missing calls the null model is refitted only to first order, hence `tolerance` on z."""
    rng = np.random.default_rng(n)
    calls = draw_unrelated(rng, n, rng.uniform(0.1, 0.9, 20))
    covariates = rng.normal(size=(n, n_covariates)) + 0.5 * calls[:, :1]
    calls = add_missing_calls(rng, calls, missing_rate)
    status = rng.random(n) < 1 / (1 + np.exp(1 - covariates[:, 0]))
    expected = [compute_score_chi2(copies, status, covariates) for copies in calls.T]
    for _ in iter_cpu_levels():
        actual = snpcore.scan(create_study(calls, status), covariates=covariates)
        np.testing.assert_allclose(np.sqrt(actual["chi2_trend"]), np.sqrt(expected), atol=tolerance)


def test_missingness_that_follows_ancestry_and_status_gives_no_false_hit(iter_cpu_levels):
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [1000, 1000], 300, 0.3)
    status = rng.random(2000) < 0.2 + 0.3 * population
    is_dropped = (rng.random(calls.shape) < 0.6) & (status & (population == 0))[:, None]
    calls[is_dropped] = -1
    covariates = np.column_stack([population, rng.normal(size=2000)])
    expected = np.array([compute_score_chi2(copies, status, covariates) for copies in calls.T])
    for _ in iter_cpu_levels():
        table = snpcore.scan(create_study(calls, status), covariates=covariates, structure="none")
        np.testing.assert_allclose(np.sqrt(table["chi2_trend"]), np.sqrt(expected), atol=0.01)
    assert snpcore.scan(create_study(calls, status))["p_trend"].min() > 0.01 / 300


def test_lambda_ignores_snps_with_few_copies():
    rng = np.random.default_rng(0)
    calls = draw_unrelated(rng, 1000, np.where(np.arange(10_000) % 5, 0.0005, 0.3))
    table = snpcore.scan(create_study(calls, np.arange(1000) % 2))
    assert table["chi2_trend"].median() / stats.chi2.median(1) > 2
    assert table.attrs["lambda"] == pytest.approx(1, abs=0.15)


def test_rare_allele_in_unbalanced_study_has_exact_p_value():
    genotype_counts, case_counts = [1980, 18, 2], [45, 4, 1]
    calls = np.repeat([0, 1, 2], genotype_counts)
    status = np.concatenate(
        [np.arange(n) < k for n, k in zip(genotype_counts, case_counts, strict=True)]
    )
    tables = [
        (50 - n_heterozygotes - n_homozygotes, n_heterozygotes, n_homozygotes)
        for n_heterozygotes in range(19)
        for n_homozygotes in range(3)
        if n_heterozygotes + 2 * n_homozygotes >= 6
    ]
    exact_p_value = stats.multivariate_hypergeom.pmf(tables, genotype_counts, 50).sum()
    row = snpcore.scan(create_study(calls[:, None], status)).iloc[0]
    assert row["p_trend"] == pytest.approx(exact_p_value, rel=1e-6)
    assert stats.chi2.sf(row["chi2_trend"], 1) < exact_p_value / 1e4


@pytest.mark.parametrize("adjustment", [None, "strata", "covariates"])
def test_type_1_error_is_controlled_for_rare_alleles_in_unbalanced_study(adjustment):
    rng = np.random.default_rng(0)
    study = snpcore.simulate(60, 1940, 100_000, min_frequency=0, ld=0)
    counts = study.counts().sum(axis=2)
    study = study.subset(snps=counts[:, 1] + 2 * counts[:, 2] < 200)
    values = {
        "strata": rng.integers(0, 3, 2000),
        "covariates": rng.normal(size=2000) + study.status,
    }
    options = {adjustment: values[adjustment]} if adjustment else {}
    table = snpcore.scan(study, **options).dropna(subset="p_trend")
    max_count = stats.binom.isf(0.001, len(table), 0.001)
    assert np.sum(stats.chi2.sf(table["chi2_trend"], 1) < 0.001) > max_count
    assert np.sum(table["p_trend"] < 0.001) <= max_count
    assert np.sum(table["p_genotypic"] < 0.001) <= max_count


def test_max_t_matches_explicit_permutation():
    study = snpcore.simulate(100, 150, 200, causal=3, heritability=0.1)
    rng = np.random.default_rng(0)
    table = snpcore.scan(study, permutations=5000)
    permuted_studies = (study.with_status(rng.permutation(study.status)) for _ in range(300))
    maxima = np.array(
        [snpcore.scan(permuted_study)["chi2_trend"].max() for permuted_study in permuted_studies]
    )
    expected = (maxima >= table[["chi2_trend"]].to_numpy()).mean(axis=1)
    # Kolmogorov's bound at the 0.1% level.
    assert np.abs(table["p_max_t"] - expected).max() < 1.95 * np.sqrt(1 / 300 + 1 / 5000)
    assert table["p_max_t"].between(0.05, 0.95).any()


def test_max_t_permutes_within_strata():
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [300, 300], 500, 0.1)
    study = create_study(calls, rng.random(600) < 0.2 + 0.6 * population)
    assert snpcore.scan(study, permutations=999, structure="none")["p_max_t"].min() == 0.001
    assert snpcore.scan(study, permutations=999)["p_max_t"].min() > 0.01
    assert (
        snpcore.scan(study, strata=population, permutations=999, structure="none")["p_max_t"].min()
        > 0.01
    )
