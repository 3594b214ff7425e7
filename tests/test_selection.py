"""Snp2Bin, conditional tests, MMPC and IterMMPC, against reference implementations and SciPy."""

import mpmath
import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from scipy import stats

import oracles
import snpcore
from oracles import BOUNDARY_SIZES, SEEDS, draw_calls_and_status
from snpcore.regression.null_model import NullModel
from snpcore.selection.mmpc import MmpcOptions
from snpcore.selection.snp2bin import CodingRule

limit_examples = settings(
    max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@pytest.mark.parametrize("missing_mode", ["ignore", "state"])
@limit_examples
@given(SEEDS, BOUNDARY_SIZES)
def test_snp2bin_maximizes_chi2(cpu_level, missing_mode, seed, n):
    calls, status = draw_calls_and_status(seed, n, 8)
    coding = snpcore.snp2bin(snpcore.Study.from_arrays(calls, status), missing=missing_mode)
    for snp, snp_codes in enumerate(coding.to_numpy().T):
        table = oracles.build_contingency_table(snp_codes, status)
        max_chi2 = oracles.compute_max_chi2(calls[:, snp], status, missing_mode)
        assert [coding.chi2[snp], oracles.compute_pearson_chi2(table)] == pytest.approx(
            [max_chi2, max_chi2], abs=1e-9
        )
        assert table[1, 1] * table[0, 0] >= table[1, 0] * table[0, 1]


def test_majority_rule_marks_states_with_more_cases():
    calls, status = draw_calls_and_status(1, 300, 20)
    study = snpcore.Study.from_arrays(calls, status)
    codes = snpcore.snp2bin(study, missing="state", rule="majority").to_numpy()
    is_same_state = calls[:, None] == calls[None]
    expected = is_same_state[:, status == 1].sum(axis=1) > is_same_state[:, status == 0].sum(axis=1)
    np.testing.assert_array_equal(codes, expected)


@pytest.mark.parametrize("test", ["g2", "chi2"])
@limit_examples
@given(SEEDS, BOUNDARY_SIZES)
def test_conditional_tests_match_oracle(cpu_level, test, seed, n):
    calls, status = draw_calls_and_status(seed, n, 8)
    coding = snpcore.snp2bin(snpcore.Study.from_arrays(calls, status))
    conditioning_snps = [5, 6, 7][: seed % 4]
    for snp, row in snpcore.ci_test(coding, range(5), conditioning_snps, test=test).iterrows():
        statistic, *expected_fields = oracles.run_conditional_test(
            coding.to_numpy(), status, snp, conditioning_snps, test
        )
        assert row["statistic"] == pytest.approx(statistic, abs=1e-8)
        assert [row["df"], row["samples"], row["skipped"]] == expected_fields


@pytest.mark.parametrize(("test", "power"), [("g2", "log-likelihood"), ("chi2", "pearson")])
def test_conditional_tests_agree_with_scipy(exercise_study, test, power):
    coding = snpcore.snp2bin(exercise_study)
    triples = np.random.default_rng(0).choice(exercise_study.n_snps, (100, 3))
    actual = snpcore.ci_test(coding, triples[:, 0], triples[:, 1:], test=test)
    codes = coding.to_numpy()
    for row, (tested_snp, *conditioning_snps) in zip(actual.itertuples(), triples, strict=True):
        cell_masks = [
            (codes[:, conditioning_snps] == cell).all(axis=1) for cell in np.ndindex(2, 2)
        ]
        tables = [
            oracles.build_contingency_table(codes[mask, tested_snp], exercise_study.status[mask])
            for mask in cell_masks
        ]
        informative_tables = [
            table for table in tables if table.sum(axis=0).all() and table.sum(axis=1).all()
        ]
        statistic = sum(
            stats.chi2_contingency(table, False, power).statistic for table in informative_tables
        )
        assert row.statistic == pytest.approx(statistic, abs=1e-8)
        assert row.df == len(informative_tables)
        assert row.p_value == pytest.approx(
            stats.chi2.sf(statistic, row.df) if informative_tables else 1, rel=1e-6
        )


@pytest.mark.parametrize("n_conditioning_snps", [0, 1, 2, 3])
def test_log_p_values_are_accurate_below_float64_underflow(n_conditioning_snps):
    rng = np.random.default_rng(0)
    status = np.arange(20_000) % 2
    calls = rng.integers(0, 2, (20_000, 4))
    calls[:, 0] = status ^ (rng.random(20_000) < 0.2)
    row = snpcore.ci_test(
        snpcore.Study.from_arrays(calls, status), [0], [1, 2, 3][:n_conditioning_snps]
    ).iloc[0]
    tail_probability = mpmath.gammainc(row["df"] / 2, row["statistic"] / 2, regularized=True)
    assert row["log10_p"] == pytest.approx(float(mpmath.log10(tail_probability)), rel=1e-10)
    assert row["log10_p"] < -1000


MMPC_PARAMETERS = [
    (63, 0.3, 2, "g2", "ignore"),
    (257, 0.1, 2, "chi2", "ignore"),
    (513, 0.1, 1, "g2", "state"),
    (700, 0.2, 3, "g2", "ignore"),
    (1100, 0.1, 2, "g2", "ignore"),
    (1025, 0.05, 0, "g2", "state"),
]


@pytest.mark.parametrize(("n", "alpha", "max_k", "test", "missing_mode"), MMPC_PARAMETERS)
@pytest.mark.parametrize("seed", range(3))
def test_mmpc_matches_oracle(iter_cpu_levels, n, alpha, max_k, test, missing_mode, seed):
    study = snpcore.simulate(n // 3, n - n // 3, 40, causal=8, missing=0.03, seed=seed)
    coding = snpcore.snp2bin(study, missing=missing_mode)
    expected = oracles.run_mmpc(coding.to_numpy(), study.status, alpha, max_k, test)
    assert expected
    for _ in iter_cpu_levels():
        assert snpcore.mmpc(coding, alpha=alpha, max_k=max_k, test=test).index.tolist() == expected


def test_mmpc_matches_oracle_on_real_genotypes(exercise_study):
    coding = snpcore.snp2bin(exercise_study.subset(snps=np.arange(380, 520)))
    expected = oracles.run_mmpc(coding.to_numpy(), exercise_study.status, 0.1, 2, "g2")
    assert snpcore.mmpc(coding).index.tolist() == expected


def test_iter_mmpc_with_one_group_matches_sequential_steps():
    study = snpcore.simulate(300, 300, 120, causal=6)
    codes, status = snpcore.snp2bin(study).to_numpy(), study.status

    def compute_p_value(snp, *conditioning_snps):
        statistic, df, *_ = oracles.run_conditional_test(codes, status, snp, conditioning_snps)
        return stats.chi2.sf(statistic, df) if df else 1

    remaining_snps = [snp for snp in range(120) if compute_p_value(snp) <= 0.1]
    top_snp, sizes = min(remaining_snps, key=compute_p_value), [len(remaining_snps)]
    remaining_snps = np.array(
        [snp for snp in remaining_snps if snp == top_snp or compute_p_value(snp, top_snp) <= 0.1]
    )
    sizes.append(len(remaining_snps))
    while len(sizes) == 2 or sizes[-1] < sizes[-2]:
        remaining_snps = np.sort(
            remaining_snps[oracles.run_mmpc(codes[:, remaining_snps], status, 0.1, 2, "g2")]
        )
        sizes.append(len(remaining_snps))
    actual = snpcore.iter_mmpc(study, group_size=1000, tolerance=0)
    assert (actual.index.tolist(), actual.attrs["sizes"]) == (remaining_snps.tolist(), sizes)


def test_iter_mmpc_stops_when_removed_fraction_is_below_tolerance():
    actual = snpcore.iter_mmpc(snpcore.simulate(300, 300, 30_000), tolerance=0.05)
    sizes = np.array(actual.attrs["sizes"][1:])
    assert (sizes[1:] / sizes[:-1] > 0.95).tolist() == [False] * (len(sizes) - 2) + [True]
    assert len(actual) == sizes[-1]


def test_candidate_limit_retains_lowest_p_values():
    coding = snpcore.snp2bin(snpcore.simulate(300, 300, 5000, causal=10))
    candidates = snpcore.iter_mmpc(coding).index.to_numpy()
    top_snps = candidates[snpcore.ci_test(coding, candidates)["log10_p"].argsort()[:5]]
    [result] = MmpcOptions().select_candidates(
        [coding.null_model], coding.rule, 0, None, max_count=5
    )
    assert result.snps.tolist() == sorted(top_snps)
    assert len(candidates) > 5


def test_batched_selection_matches_individual_selection():
    study = snpcore.simulate(300, 300, 5000, causal=10)
    indices = np.arange(600)
    null_models = [
        NullModel.from_study(study.subset(indices % 3 > 0)),
        NullModel.from_study(study, strata=indices % 4),
        NullModel.from_study(study),
    ]
    batch_results = MmpcOptions().select_candidates(null_models, CodingRule(), 7, None)
    for seed, (null_model, actual) in enumerate(zip(null_models, batch_results, strict=True), 7):
        [expected] = MmpcOptions().select_candidates([null_model], CodingRule(), seed, 1)
        assert len(actual.snps) > 5
        assert actual.snps.tolist() == expected.snps.tolist()


def test_large_test_batch_matches_smaller_batches():
    coding = snpcore.snp2bin(snpcore.simulate(50, 50, 20_000))
    triples = np.random.default_rng(0).integers(0, 20_000, (600_000, 3))
    actual, *expected_chunks = (
        snpcore.ci_test(coding, batch[:, 0], batch[:, 1:])["statistic"]
        for batch in (triples, *np.split(triples, 6))
    )
    np.testing.assert_array_equal(actual, np.concatenate(expected_chunks))
