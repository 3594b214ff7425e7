"""The mixed model, against dense linear algebra, and its calibration."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import snpcore
from populations import (
    add_missing_calls,
    create_mapped_study,
    create_study,
    draw_polygenic_status,
    draw_populations,
    draw_sibships,
    draw_unrelated,
    swap_calls,
)
from regression_oracles import add_intercept, compute_grm, fit_logistic, fit_mixed_model
from snpcore import SnpcoreError
from snpcore.regression.mixed_system import MixedSystem
from snpcore.regression.null_model import NullModel
from snpcore.structure.genotype_matrix import StandardizedMatrix
from snpcore.utils.runner import Runner


@pytest.fixture(scope="module")
def sibships():
    """Calls of 60 families of 8, and a status whose causes are in the first half of the genome."""
    rng = np.random.default_rng(0)
    calls = draw_sibships(rng, 60, 8, 2000)
    return calls, draw_polygenic_status(rng, calls[:, :1000:20])


@pytest.mark.parametrize(("n_samples", "n_markers"), [(17, 40), (255, 33), (257, 300)])
def test_solutions_match_dense_inverse(iter_cpu_levels, n_samples, n_markers):
    rng = np.random.default_rng(n_samples)
    all_calls = add_missing_calls(rng, draw_sibships(rng, n_samples, 2, n_markers), 0.05)
    samples = rng.permutation(len(all_calls))[:n_samples]
    matrix = StandardizedMatrix(create_study(all_calls).subset(samples), None)
    basis = np.linalg.qr(rng.normal(size=(n_samples, 3))).Q.T.astype(np.float32)
    segments = [(0, 0, basis[:0]), (5, 20, basis[2:])]
    arrays = matrix.study.sample_indices, matrix.means, matrix.weights[:, 0], basis[:2]
    system = MixedSystem(matrix.study.packed, *arrays, segments, 0.6)
    vectors, indices, expected = rng.normal(size=(11, n_samples)), np.arange(11) % 2, []
    vectors[3] = 5 * basis[0] - basis[2]
    for vector, index in zip(vectors, indices, strict=True):
        projection = np.eye(n_samples) - basis[: 2 + index].T @ basis[: 2 + index]
        grm = compute_grm(np.delete(all_calls[samples], np.arange(*segments[index][:2]), axis=1))
        correlation = 0.4 * np.eye(n_samples) + 0.6 * projection @ grm @ projection
        expected.append(np.linalg.solve(correlation, projection @ vector))
    for _ in iter_cpu_levels():
        solutions = system.solve(Runner(), vectors, indices, 1e-9)
        np.testing.assert_allclose(solutions.values, expected, atol=1e-3)
        np.testing.assert_allclose(
            solutions.quadratic_forms, (vectors * expected).sum(1), rtol=1e-4, atol=1e-6
        )


@pytest.mark.parametrize("n_covariates", [0, 2])
def test_scan_matches_exact_loco_model(sibships, n_covariates):
    calls, status = sibships
    covariates = (
        np.random.default_rng(1).normal(size=(len(calls), n_covariates)) + 0.5 * status[:, None]
    )
    study, options = (
        create_mapped_study(calls, status),
        {"covariates": covariates} if n_covariates else {},
    )
    design = add_intercept(covariates)
    model = NullModel.from_study(study, **options).with_structure("auto", 0).mixed_model
    heritability = fit_mixed_model(compute_grm(calls), status, design)[0]
    assert heritability > 0.2
    assert model.system.heritability == pytest.approx(heritability, abs=0.02)
    expected = np.concatenate(
        [
            fit_mixed_model(compute_grm(np.delete(calls, snps, axis=1)), status, design)[1](
                calls[:, snps]
            )
            for snps in np.split(np.arange(2000), 10)
        ]
    )
    table = snpcore.scan(study, **options)
    assert table.attrs["model"] == "mixed"
    assert np.corrcoef(table["chi2_trend"], expected)[0, 1] > 0.99
    assert table["chi2_trend"][:1000:20].mean() > 0.98 * expected[:1000:20].mean()
    np.testing.assert_allclose(
        table["chi2_trend"][expected > 12], expected[expected > 12], rtol=0.05
    )


def test_sibships_inflate_only_the_unadjusted_tests(sibships):
    calls, rng = sibships[0], np.random.default_rng(2)
    studies = [
        create_mapped_study(calls, draw_polygenic_status(rng, calls[:, :1000])) for _ in range(8)
    ]
    for structure, low, high in ("auto", 0.95, 1.05), ("none", 1.5, np.inf):
        table = pd.concat([snpcore.scan(study, structure=structure)[1000:] for study in studies])
        assert low < table["chi2_trend"].mean() < high
        if structure == "auto":
            assert table["chi2_genotypic"].mean() == pytest.approx(2, rel=0.05)
            assert np.sum(table["p_trend"] < 1e-3) <= stats.binom.isf(1e-3, len(table), 1e-3)


def test_mice_have_no_false_finding(mouse_study):
    rng = np.random.default_rng(0)
    is_odd = mouse_study.snps["chrom"].astype(int).to_numpy() % 2 == 1
    causal_study = mouse_study.subset(snps=rng.choice(np.flatnonzero(is_odd), 300, replace=False))
    study = mouse_study.with_status(draw_polygenic_status(rng, causal_study.to_numpy(), 0.5))
    null_ids = study.snps["id"][~is_odd]
    unadjusted_models = snpcore.probsnp(study, structure="none", k=0, subsamples=0).models
    assert unadjusted_models["id1"].isin(null_ids).sum() > 10
    result = snpcore.probsnp(study, subsamples=0)
    assert result.snps["p_value"][~is_odd].min() > 0.01 / study.n_snps
    assert not (result.models["id1"].isin(null_ids) | (result.models["id2"] != "")).any()


def test_odds_ratio_is_refitted(sibships):
    rng = np.random.default_rng(3)
    calls = np.vstack([sibships[0], draw_unrelated(rng, 1500, sibships[0].mean(axis=0) / 2)])
    snp = np.argmin(np.abs(calls.mean(axis=0) - 0.6))
    status = rng.logistic(size=len(calls)) < np.log(6) * calls[:, snp] - 3
    table = snpcore.scan(create_mapped_study(calls, status))
    beta, covariance, _ = fit_logistic(add_intercept(calls[:, snp]), status)
    row, error = table.iloc[snp], np.sqrt(covariance[1, 1])
    assert table.attrs["model"] == "mixed"
    # Weighting the relatives changes the estimate by a fraction of its standard error.
    assert row["log_odds_ratio"] == pytest.approx(beta[1], abs=error)
    assert row["standard_error"] == pytest.approx(error, rel=0.1)


def test_results_depend_on_neither_threads_nor_cpu_nor_allele_order(sibships, iter_cpu_levels):
    calls = add_missing_calls(np.random.default_rng(4), sibships[0], 0.02)
    study, columns = (
        create_mapped_study(calls, sibships[1]),
        ["chi2_trend", "chi2_genotypic", "standard_error"],
    )
    expected = snpcore.scan(study, threads=1)
    pd.testing.assert_frame_equal(snpcore.scan(study, threads=3), expected, check_exact=True)
    swapped_study = create_mapped_study(swap_calls(calls), sibships[1])
    for _ in iter_cpu_levels():
        np.testing.assert_allclose(
            snpcore.scan(swapped_study)[columns], expected[columns], rtol=1e-4, atol=1e-6
        )


def test_one_chromosome_leaves_out_segments(sibships):
    table = snpcore.scan(create_mapped_study(*sibships, n_chromosomes=1))
    expected = snpcore.scan(create_mapped_study(*sibships))["chi2_trend"]
    assert table["chi2_trend"].corr(expected) > 0.98
    assert table["chi2_trend"][:1000:20].mean() > 0.97 * expected[:1000:20].mean()


def test_probsnp_and_run_use_the_p_values_of_the_scan(sibships):
    study = create_mapped_study(*sibships)
    expected = snpcore.scan(study)["p_trend"]
    result = snpcore.probsnp(study, subsamples=4)
    np.testing.assert_allclose(result.snps["p_value"], expected, rtol=1e-9)
    assert result.selected["stability_90"].iloc[0] == 1
    assert result.selected["stability_75"].min() < 1
    analysis = snpcore.run(study, folds=2, inner_folds=2, hwe=None)
    np.testing.assert_allclose(analysis.scan["p_trend"], expected, rtol=1e-9)


def test_published_methods_ignore_structure():
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [150, 150], 400, 0.1)
    study = create_mapped_study(calls, rng.random(300) < 0.2 + 0.6 * population)
    for run_method in (
        lambda **options: (
            snpcore.probsnp(study, method="published", subsamples=0, **options).models
        ),
        lambda **options: snpcore.fit(study, "published", **options).snps,
    ):
        pd.testing.assert_frame_equal(run_method(), run_method(structure="none"))
    validations = snpcore.compare(study, ["nbc", "published"], folds=2).validations
    assert validations["published"].auc == snpcore.validate(study, "published", folds=2).auc
    assert validations["nbc"].folds["n_snps"].sum() == 0


def test_permutation_is_refused_only_for_relatives(sibships):
    with pytest.raises(SnpcoreError, match="permutations: expected unrelated samples"):
        snpcore.scan(create_mapped_study(*sibships), permutations=10)
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [150, 150], 400, 0.1)
    study = create_mapped_study(calls, rng.random(300) < 0.2 + 0.6 * population)
    with ThreadPoolExecutor(2) as executor:
        table = snpcore.scan(study, permutations=99, executor=executor)
    assert table.attrs["model"] == "mixed"
    pd.testing.assert_frame_equal(table, snpcore.scan(study, permutations=99))


def test_matched_siblings_as_strata_inflate_no_test():
    calls = draw_sibships(np.random.default_rng(0), 60, 2, 3000)
    study, strata = create_mapped_study(calls, np.arange(120) % 2), np.arange(120) // 2
    table, expected = (snpcore.scan(study, strata=strata, structure=x) for x in ("auto", "none"))
    assert table.attrs["model"] == "mixed"
    assert table["chi2_trend"].mean() == pytest.approx(expected["chi2_trend"].mean(), rel=0.03)
    ratios = table["log_odds_ratio"] / expected["log_odds_ratio"]
    assert ratios.median() == pytest.approx(1, abs=0.1)
    unrelated_calls = draw_unrelated(np.random.default_rng(0), 120, np.full(30, 0.5))
    pairs = snpcore.scan_pairs(create_study(unrelated_calls, study.status), strata=strata)
    assert pairs["chi2"].sum() / pairs["df"].sum() == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("design", ["affected sibships", "duplicates"])
def test_relatives_of_equal_status_inflate_no_test(design):
    rng = np.random.default_rng(0)
    calls = draw_sibships(rng, 600, 3, 6000)
    indices = np.append(np.arange(450), np.arange(450, 1800, 3))
    status = np.arange(900) < 450
    if design == "duplicates":
        samples = np.append(np.arange(600), np.arange(200))
        indices, status = 3 * samples, samples % 2
    study = create_mapped_study(calls[indices], status)
    assert snpcore.scan(study, structure="none")["chi2_trend"].mean() > 1.35
    assert snpcore.scan(study)["chi2_trend"].mean() == pytest.approx(1, abs=0.05)
    assert snpcore.scan_pairs(study, 1, snps=np.arange(100))["p_adjusted"][0] > 0.01


def test_discordant_siblings_deflate_no_test():
    calls = draw_sibships(np.random.default_rng(0), 200, 2, 6000)
    study = create_mapped_study(calls, np.arange(400) % 2)
    assert snpcore.scan(study, structure="none")["chi2_trend"].mean() < 0.6
    table = snpcore.scan(study)
    np.testing.assert_allclose(table[["chi2_trend", "chi2_genotypic"]].mean(), [1, 2], rtol=0.06)
