"""The pair scan with covariates, structure and main effects in LD."""

from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import snpcore
from populations import (
    add_missing_calls,
    create_mapped_study,
    draw_populations,
    draw_unrelated,
    swap_calls,
)
from regression_oracles import add_intercept, compute_interaction_chi2
from snpcore import SnpcoreError, scan_pairs
from snpcore.association.independent_signals import find_independent_signals
from snpcore.regression.null_model import NullModel


@pytest.fixture(scope="module")
def confounded_study():
    """Two populations of unequal risk, in which rs3 and rs250 interact with no marginal effect."""
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [600, 600], 400, 0.3)
    calls[:, [3, 250]] = rng.binomial(2, 0.5, (1200, 2))
    log_odds = 3.5 * population - 2.5 + 1.5 * ((calls[:, 3] + calls[:, 250]) % 2)
    return create_mapped_study(calls, rng.logistic(size=1200) < log_odds), population


@pytest.mark.parametrize("n_samples", [127, 513])
def test_statistics_are_logistic_likelihood_ratios(iter_cpu_levels, n_samples):
    rng = np.random.default_rng(n_samples)
    calls = add_missing_calls(rng, draw_unrelated(rng, n_samples, np.linspace(0.1, 0.8, 7)), 0.05)
    covariates = rng.normal(size=(n_samples, 2))
    status = rng.logistic(size=n_samples) < covariates[:, 0]
    expected = {
        (f"rs{i}", f"rs{j}"): compute_interaction_chi2(calls[:, i], calls[:, j], status, covariates)
        for i, j in combinations(range(7), 2)
    }
    for _ in iter_cpu_levels():
        table = scan_pairs(create_mapped_study(calls, status), covariates=covariates)
        assert len(table) == 21
        reference = [expected[pair] for pair in zip(table["id1"], table["id2"], strict=True)]
        np.testing.assert_allclose(table["chi2"], reference, atol=0.01)
        np.testing.assert_allclose(table["p_value"], stats.chi2.sf(table["chi2"], table["df"]))
        assert table["p_value"].is_monotonic_increasing


@pytest.mark.parametrize("adjustment", ["default", "strata", "covariates", "components"])
def test_only_the_planted_pair_is_significant(confounded_study, adjustment):
    study, population = confounded_study
    values = {"strata": population, "covariates": population.astype(float), "components": 1}
    options = {adjustment: values[adjustment], "structure": "none"} if adjustment in values else {}
    table = scan_pairs(study, 10, **options)
    assert table.query("p_adjusted <= 0.01")[["id1", "id2"]].to_numpy().tolist() == [
        ["rs3", "rs250"]
    ]


def test_confounding_fills_the_unadjusted_table(confounded_study):
    assert (scan_pairs(confounded_study[0], structure="none")["p_adjusted"] < 0.01).sum() > 10


def test_screen_keeps_the_top_pairs_of_an_exhaustive_test(confounded_study):
    study, population = confounded_study
    study, options = study.subset(snps=np.arange(150)), {"strata": population, "structure": "none"}
    expected = scan_pairs(study, 20_000, **options)
    assert len(expected) > 10_000
    pd.testing.assert_frame_equal(scan_pairs(study, 20, **options), expected[:20])
    actual = scan_pairs(study, threshold=1e-3, **options)
    pd.testing.assert_frame_equal(actual, expected[expected["p_value"] <= 1e-3])


def test_result_does_not_depend_on_parts_or_allele_order(confounded_study, tmp_path):
    study = confounded_study[0]
    expected = scan_pairs(study, 300, threads=1)
    with ThreadPoolExecutor(2) as executor:
        pd.testing.assert_frame_equal(scan_pairs(study, 300, parts=3, executor=executor), expected)
    for part in 1, 2:
        scan_pairs(study, 300, checkpoint=tmp_path, parts=2, part=part)
    pd.testing.assert_frame_equal(snpcore.merge_pairs(tmp_path), expected)
    for options in {"structure": "none"}, {"components": 1}, {"strata": confounded_study[1]}:
        with pytest.raises(SnpcoreError, match="found those of other data or options"):
            scan_pairs(study, 300, checkpoint=tmp_path, **options)
    swapped_table = scan_pairs(create_mapped_study(swap_calls(study.to_numpy()), study.status), 300)
    np.testing.assert_allclose(swapped_table["chi2"], expected["chi2"], rtol=1e-3)


@pytest.mark.parametrize("effects", [(0, 2.5, 5), (0, 0, 3), (0, 3, 0)])
def test_pair_that_tags_a_main_effect_is_not_reported(effects):
    rng = np.random.default_rng(0)
    calls = draw_unrelated(rng, 3000, np.full(200, 0.5))
    # The causal allele at rs30 is the haplotype that carries a1 at both rs2 and rs50. Its
    # frequency is 0.5, so an overdominant effect has no trend.
    haplotypes = rng.random((2, 2, 3000)) < 0.5**0.5
    calls[:, [2, 50]], calls[:, 30] = haplotypes.sum(axis=1).T, haplotypes.all(axis=0).sum(axis=0)
    log_odds = np.take(effects, calls[:, 30]) - 2 + 1.2 * ((calls[:, 110] + calls[:, 170]) % 2)
    study = create_mapped_study(calls, rng.logistic(size=3000) < log_odds, n_chromosomes=2)

    def list_pairs(table):
        pairs = table.query("p_adjusted <= 0.01 and id2 != ''")[["id1", "id2"]].to_numpy()
        return set(map(frozenset, pairs))

    true_pair, false_pair = frozenset(["rs110", "rs170"]), frozenset(["rs2", "rs50"])
    assert list_pairs(scan_pairs(study, structure="none")) == {true_pair, false_pair}
    assert list_pairs(scan_pairs(study)) == {true_pair}
    assert scan_pairs(study, snps=["rs2"], against=["rs50"], threshold=1e-3).empty
    # ProbSNP selects SNPs by their trend, which the tags of an overdominant effect lack.
    unadjusted_models = snpcore.probsnp(study, structure="none", subsamples=0).models
    assert list_pairs(unadjusted_models) == ({false_pair} if effects[2] else set())
    assert not list_pairs(snpcore.probsnp(study, subsamples=0).models)


def test_dominance_in_the_mouse_mhc_gives_no_pair(mouse_study):
    is_mhc = mouse_study.snps.eval("chrom == '17' and 30e6 < pos < 45e6").to_numpy()
    options = {"top": 1, "snps": is_mhc, "against": is_mhc}
    assert scan_pairs(mouse_study, structure="none", **options)["p_value"][0] < 1e-15
    assert scan_pairs(mouse_study, **options)["p_value"][0] > 1e-8


@pytest.mark.parametrize("seed", range(4))
def test_signals_match_forward_selection_by_least_squares(seed):
    rng = np.random.default_rng(seed)
    causal_calls = draw_unrelated(rng, 1501, np.full(3, 0.5))
    calls = np.repeat(causal_calls, 6, axis=1)
    calls = np.where(rng.random(calls.shape) < 0.2, rng.permutation(calls), calls)
    log_odds = causal_calls[:, 0] + 1.5 * (causal_calls[:, 1:] == [1, 2]).sum(axis=1)
    study = create_mapped_study(calls, rng.logistic(size=1501) < log_odds - 2, n_chromosomes=1)
    actual = find_independent_signals(study, NullModel.from_study(study).fit, None).rows.tolist()
    p_values = snpcore.scan(study, structure="none")[["p_trend", "p_genotypic"]].min(axis=1)

    def compute_explained_chi2(*columns):
        design, status = add_intercept(*columns), study.status
        return np.var(design @ np.linalg.lstsq(design, status)[0]) / status.var() * len(status)

    def compute_margin(snp):
        columns = calls[:, expected], calls[:, expected] == 1, calls[:, snp], calls[:, snp] == 1
        chi2 = [compute_explained_chi2(*columns[:count]) for count in (2, 3, 4)]
        return max(chi2[1] - chi2[0] - 10.83, chi2[2] - chi2[0] - 13.82)

    expected, candidates = [p_values.idxmin()], np.flatnonzero(p_values <= 1e-5)
    while compute_margin(best_snp := max(candidates, key=compute_margin)) >= 0:
        expected.append(best_snp)
    assert actual == expected
    assert {snp // 6 for snp in actual} == {0, 1, 2}
