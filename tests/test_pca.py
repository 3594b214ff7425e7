import numpy as np
import pandas as pd
import pytest

import snpcore
from populations import (
    add_missing_calls,
    create_study,
    draw_children,
    draw_populations,
    draw_unrelated,
    swap_calls,
)
from snpcore import SnpcoreError, principal_components


def get_scores(table):
    return table.iloc[:, 2:].to_numpy()


def correlate_columns(actual, expected):
    return np.abs([np.corrcoef(a, b)[0, 1] for a, b in zip(actual.T, expected.T, strict=True)])


@pytest.fixture(scope="module")
def three_populations():
    rng = np.random.default_rng(0)
    genotypes, population = draw_populations(rng, [250, 150, 101], 3000, 0.03)
    return add_missing_calls(rng, genotypes, 0.03), population


@pytest.mark.parametrize(
    ("n_samples", "n_snps", "n_pcs"),
    [(261, 2100, 10), (13, 200, 12), (300, 9, 8), (2, 50, 1)],
)
def test_components_match_dense_decomposition(
    three_populations, cpu_level, n_samples, n_snps, n_pcs
):
    sample_indices = np.arange(501)[::-1][:n_samples]
    study = create_study(three_populations[0]).subset(sample_indices, np.arange(n_snps))
    calls = np.ma.masked_less(study.to_numpy(), 0).astype(float)
    mean = calls.mean(0).filled(0)
    is_polymorphic = (mean > 0) & (mean < 2)
    standard_deviations = np.sqrt(mean * (1 - mean / 2))[is_polymorphic]
    matrix = (calls - mean).filled(0)[:, is_polymorphic] / standard_deviations
    eigenvalues, eigenvectors = np.linalg.eigh(matrix @ matrix.T / is_polymorphic.sum())
    table = principal_components(study, n_pcs, thin=False)
    np.testing.assert_allclose(table.attrs["eigenvalues"], eigenvalues[::-1][:n_pcs], rtol=1e-4)
    assert correlate_columns(get_scores(table), eigenvectors[:, ::-1][:, :n_pcs]).min() > 0.999
    np.testing.assert_allclose(get_scores(table).std(0), 1)


def test_components_agree_with_plink(exercise_study, run_tool, tmp_path):
    filtered_study = snpcore.qc(exercise_study.subset(np.arange(0, 1000, 2))).study
    prefix = snpcore.write_plink(filtered_study, tmp_path / "p").with_suffix("")
    run_tool("plink2", "--bfile", prefix, "--pca", 5, "meanimpute", "--threads", 1, "--out", prefix)
    plink_scores = pd.read_table(tmp_path / "p.eigenvec").filter(like="PC").to_numpy()
    table = principal_components(filtered_study, 5, thin=False)
    assert correlate_columns(get_scores(table), plink_scores).min() > 0.9999
    expected = np.loadtxt(tmp_path / "p.eigenval")
    np.testing.assert_allclose(table.attrs["eigenvalues"], expected, rtol=1e-4)
    thinned_scores = get_scores(principal_components(filtered_study, 1))
    assert correlate_columns(thinned_scores, plink_scores[:, :1]) > 0.99


@pytest.mark.parametrize("n_pcs", [4, None])
def test_threads_and_allele_order_do_not_affect_result(three_populations, n_pcs):
    genotypes = np.vstack(
        [three_populations[0], three_populations[0][::-1], three_populations[0][:100]]
    )
    expected = principal_components(create_study(genotypes), n_pcs, threads=1)
    actual = principal_components(create_study(swap_calls(genotypes)), n_pcs, threads=3)
    assert actual.equals(expected)


def test_three_populations_give_two_components(three_populations):
    genotypes, population = three_populations
    scores = get_scores(principal_components(create_study(genotypes), None))
    assert scores.shape[1] == 2
    centroids = np.array([scores[population == index].mean(0) for index in range(3)])
    assert np.array_equal(np.linalg.norm(scores[:, None] - centroids, axis=2).argmin(1), population)


def test_weak_structure_that_inflates_scan_is_detected():
    genotypes, population = draw_populations(np.random.default_rng(0), [200, 200], 3000, 0.003)
    scores = get_scores(principal_components(create_study(genotypes), None))
    assert scores.shape[1] == 1
    assert correlate_columns(scores, population[:, None]) > 0.8


def test_exercise_component_separates_two_ancestries(data_directory, exercise_study):
    scores = get_scores(principal_components(exercise_study, None))
    strata = pd.read_table(data_directory / "exercise.strata.tsv").iloc[:, -1].factorize()[0]
    assert scores.shape[1] == 1
    assert correlate_columns(scores, strata[:, None]) > 0.98


@pytest.mark.parametrize("shape", [(400, 400, 6000), (2000, 2000, 300), (15, 15, 3000), (9, 9, 3)])
def test_homogeneous_study_has_no_components(shape):
    study = snpcore.simulate(*shape, causal=3, heritability=0.6, ld=0.9)
    assert list(principal_components(study, None)) == ["fid", "iid"]


def test_relatives_add_no_component():
    rng = np.random.default_rng(1)
    founders = draw_unrelated(rng, 400, rng.uniform(0.1, 0.5, 8000))
    siblings = draw_children(rng, founders[[398] * 12], founders[[399] * 12])
    study = create_study(np.vstack([founders, founders[:100], founders[[0] * 5], siblings]))
    assert principal_components(study, 1).attrs["eigenvalues"][0] > 5
    assert principal_components(study, None).shape[1] == 2


@pytest.mark.parametrize("start", [500, 1900, 3000])
def test_long_ld_block_adds_no_component(start):
    """Simulates an inversion: its LD is below the pruning threshold, yet it defines PC1."""
    rng = np.random.default_rng(2)
    genotypes = draw_unrelated(rng, 800, rng.uniform(0.1, 0.5, 4000))
    inversion_copies = rng.binomial(2, 0.5, (800, 1))
    genotypes[:, start : start + 300] = rng.binomial(2, 0.3 + 0.2 * inversion_copies, (800, 300))
    study = create_study(genotypes)
    all_snp_scores = get_scores(principal_components(study, 1, thin=False))
    assert correlate_columns(all_snp_scores, inversion_copies) > 0.95
    assert correlate_columns(get_scores(principal_components(study, 1)), inversion_copies) < 0.15
    assert principal_components(study, None).shape[1] == 2


def test_invalid_component_count_is_rejected(three_populations):
    for genotypes in three_populations[0][:5], np.zeros((20, 30)):
        with pytest.raises(SnpcoreError, match="principal components"):
            principal_components(create_study(genotypes), 5)
    with pytest.raises(SnpcoreError, match="n: expected an integer"):
        principal_components(create_study(three_populations[0]), 2.5)
