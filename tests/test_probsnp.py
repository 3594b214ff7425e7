from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from scipy.stats import chi2, false_discovery_control, fisher_exact, multivariate_hypergeom

import snpcore
from pair_oracles import (
    compute_major_dosage,
    compute_probability,
    create_spaced_study,
    swap_study_alleles,
)
from snpcore import SnpcoreError, probsnp
from snpcore.association import disease_models


def get_pair_models(result):
    return result.models.query("id2 != ''")


def list_id_pairs(result):
    return [frozenset(pair) for pair in get_pair_models(result)[["id1", "id2"]].to_numpy()]


def test_probability_matches_published_example():
    haplotypes = np.repeat([2, 0, 2, 0], [232, 128, 381, 259])
    study = snpcore.Study.from_arrays(haplotypes[:, None], np.repeat([0, 1], [360, 640]))
    assert probsnp(study).snps["probability"][0] == pytest.approx(0.6890, abs=5e-5)


def test_single_locus_columns_match_oracle(signal_study, cpu_level):
    snps, copies, status = probsnp(signal_study).snps, signal_study.to_numpy(), signal_study.status
    expected = [compute_probability(status, compute_major_dosage(calls)) for calls in copies.T]
    np.testing.assert_allclose(snps["probability"], expected, rtol=1e-9)
    np.testing.assert_allclose(snps["q_value"], false_discovery_control(snps["p_value"]))
    assert snps["selected"].equals((snps["probability"] <= 0.5) | (snps["p_value"] <= 1e-3))
    is_called = copies[:, 0] >= 0
    trend_chi2 = is_called.sum() * np.corrcoef(copies[is_called, 0], status[is_called])[0, 1] ** 2
    assert snps["p_value"][0] == pytest.approx(chi2.sf(trend_chi2, 1))


def test_published_models_match_exhaustive_search(signal_study, monkeypatch):
    monkeypatch.setattr(disease_models, "_PAIRS_PER_SEARCH", 3)
    result = probsnp(signal_study, method="published", k=6)
    assert result.snps["selected"].equals(result.snps["probability"] <= 0.5)
    status, copies = signal_study.status, signal_study.to_numpy()
    dosages = {
        snp.id: compute_major_dosage(copies[:, snp.Index], snp.a1 < snp.a2)
        for snp in result.snps.query("representative").itertuples()
    }
    single_model = result.models.iloc[0]
    assert single_model["id1"] == result.snps["id"][result.snps["probability"].idxmin()]
    assert len(get_pair_models(result)) == len(result.models) - 1 == 6
    for model in result.models.itertuples():
        model_dosages = [dosages[name] for name in (model.id1, model.id2) if name]
        haplotypes = 2 * np.prod(np.array(model_dosages) / 2, axis=0)
        class_haplotypes = [
            haplotypes[(status == label) & ~np.isnan(haplotypes)] for label in (0, 1)
        ]
        table = [
            [round(alleles.sum()), 2 * len(alleles) - round(alleles.sum())]
            for alleles in class_haplotypes
        ]
        assert model.p_fisher == pytest.approx(fisher_exact(table).pvalue, rel=1e-6)
        if model.id2:
            scores = {
                frozenset(pair): compute_probability(status, *map(dosages.get, pair))
                for pair in combinations(dosages, 2)
            }
            assert {model.id1, model.id2} == min(scores, key=scores.get)
            assert model.probability == pytest.approx(min(scores.values()))
            del dosages[model.id1], dosages[model.id2]


def test_stopping_rules_limit_model_count(signal_study):
    def run_published_method(**options):
        return probsnp(signal_study, method="published", subsamples=0, **options)

    probabilities = get_pair_models(run_published_method(k=1000))["probability"].to_numpy()
    assert len(get_pair_models(run_published_method())) == 3
    delta = (probabilities[4] + probabilities[5]) / 2 - probabilities[0]
    assert len(get_pair_models(run_published_method(delta=delta))) == 5
    assert len(get_pair_models(run_published_method(delta=1, k=2))) == 2
    assert run_published_method(n_single=0, k=0).models.empty
    single_models = run_published_method(n_single=12, k=0).models
    fisher_models = run_published_method(n_single="fisher", k=0).models
    assert len(fisher_models) == single_models["p_fisher"].idxmin() + 1


@pytest.mark.parametrize("ld_measure", ["r2", "d_prime"])
def test_extension_and_representatives_follow_ld(signal_study, ld_measure):
    options = {"extend_ld": 0.5, "block_ld": 0.6, "window": 8000, "ld_measure": ld_measure}
    result = probsnp(signal_study, 0.2, method="published", extend=True, **options)
    snps, ld_matrix = result.snps, snpcore.ld(signal_study, measure=ld_measure)
    position, chrom = snps["pos"].to_numpy(), snps["chrom"].to_numpy()
    is_in_window = (abs(position - position[:, None]) <= 8000) & (chrom == chrom[:, None])
    is_seed = (snps["probability"] <= 0.2).to_numpy()
    is_in_ld = is_in_window & (ld_matrix.to_numpy() >= 0.5)
    assert (snps["selected"] == (is_in_ld & is_seed).any(axis=1)).all()
    assert (snps["extended"] == snps["selected"] & ~is_seed).all()
    assert snps["extended"].any()
    lead_snps = []
    for snp in result.selected.itertuples():
        lead_snp = next(
            (lead_id for lead_id in lead_snps if ld_matrix.loc[lead_id, snp.id] >= 0.6), snp.id
        )
        lead_snps += [snp.id] * (lead_snp == snp.id)
        assert (snp.represented_by, snp.representative) == (lead_snp, lead_snp == snp.id)
        assert getattr(snp, ld_measure) == pytest.approx(ld_matrix.loc[lead_snp, snp.id])
    assert len(lead_snps) < len(result.selected)


def test_snps_without_position_use_file_order_for_ld_window():
    copies = np.random.default_rng(0).binomial(2, 0.4, (200, 1200))
    copies[:, [1000, 1001]] = copies[:, [0]]
    study = snpcore.Study.from_arrays(copies, (copies[:, 0] > 0).astype(int))
    selected_snps = probsnp(study, p_threshold=1, k=0, subsamples=0).selected
    assert selected_snps["represented_by"].head(3).tolist() == ["snp0", "snp0", "snp1001"]


def simulate_interaction(spacing):
    rng = np.random.default_rng(0)
    copies = rng.binomial(2, 0.35, (2000, 300))
    risk = 0.25 + 0.35 * (copies[:, 10] * copies[:, 12] > 0) + 0.1 * copies[:, 200]
    return create_spaced_study(copies, (rng.random(2000) < risk).astype(int), spacing)


def test_default_reports_only_causal_loci_and_distant_pairs():
    result = probsnp(simulate_interaction(600_000))
    assert set(result.models.query("id2 == ''")["id1"]) == {"snp10", "snp12", "snp200"}
    assert list_id_pairs(result) == [{"snp10", "snp12"}]
    assert (result.models["p_adjusted"] <= 0.025).all()
    assert list_id_pairs(probsnp(simulate_interaction(400_000))) == []


def test_snps_in_ld_without_position_give_no_pair_model():
    """Only the haplotype that has both alleles carries the untyped causal variant."""
    rng = np.random.default_rng(0)
    haplotypes = rng.choice(4, (4000, 2), p=[0.45, 0.15, 0.15, 0.25])
    copies = np.column_stack([(haplotypes % 2).sum(axis=1), (haplotypes // 2).sum(axis=1)])
    status = rng.random(4000) < 0.2 + 0.35 * (haplotypes == 3).sum(axis=1)
    spaced_study = create_spaced_study(copies, status.astype(int))
    assert len(list_id_pairs(probsnp(spaced_study, subsamples=0))) == 1
    study_without_positions = snpcore.Study.from_arrays(copies, status.astype(int))
    assert list_id_pairs(probsnp(study_without_positions, subsamples=0)) == []


def iter_permuted_studies(study, count):
    rng = np.random.default_rng(0)
    return (study.with_status(rng.permutation(study.status)) for _ in range(count))


def test_permuted_status_has_low_false_positive_rate(exercise_study):
    """A permuted status has no confounder. test_mixed_model.py covers the adjusted tests."""
    studies = iter_permuted_studies(exercise_study, 100)
    results = (probsnp(study, subsamples=0, structure="none") for study in studies)
    assert sum(len(result.models) > 0 for result in results) <= 10


def test_published_ranking_selects_ld_pairs_under_permuted_status(exercise_study):
    """A permutation may select no SNPs in LD, so the artefact is frequent but not certain."""
    results = (
        probsnp(study, method="published", subsamples=0)
        for study in iter_permuted_studies(exercise_study, 20)
    )
    top_pairs = pd.concat(get_pair_models(result).head(1) for result in results)
    assert len(top_pairs.query("local and r2 > 0.5 and probability < 1e-3 < p_value")) > 10


def test_strong_locus_in_unbalanced_study_has_exact_p_value():
    case_counts, control_counts = np.array([90, 140, 70]), np.array([1900, 1100, 200])
    copies = np.repeat([0, 1, 2, 0, 1, 2], [*case_counts, *control_counts])[:, None]
    result = probsnp(create_spaced_study(copies, np.repeat([1, 0], [300, 3200])), subsamples=2)
    heterozygote_counts, homozygote_counts = np.divmod(np.arange(301 * 271), 271)
    tables = np.column_stack(
        [300 - heterozygote_counts - homozygote_counts, heterozygote_counts, homozygote_counts]
    )[heterozygote_counts + homozygote_counts <= 300]
    deviations = abs(tables @ [0, 1, 2] - 300 * copies.mean())
    extreme_tables = tables[deviations >= abs(case_counts @ [0, 1, 2] - 300 * copies.mean())]
    genotype_counts = case_counts + control_counts
    exact_p_value = multivariate_hypergeom.pmf(extreme_tables, genotype_counts, 300).sum()
    assert result.snps["p_value"][0] == pytest.approx(exact_p_value, rel=1e-8, abs=0)
    assert result.snps["stability_75"][0] == 1


def test_stability_separates_strong_loci_from_false_positives(signal_study):
    result = probsnp(signal_study)
    assert result.snps["stability_75"].notna().equals(result.snps["selected"])
    assert (result.selected[["stability_75", "stability_90"]].iloc[0] == 1).all()
    lowest_ranked_snps = result.selected.tail(10)
    assert (
        lowest_ranked_snps["stability_75"].mean() < lowest_ranked_snps["stability_90"].mean() < 0.9
    )
    assert not result.selected.equals(probsnp(signal_study, seed=1).selected)


@pytest.mark.parametrize("method", ["calibrated", "published"])
def test_threads_and_allele_order_do_not_affect_result(signal_study, method):
    result = probsnp(signal_study, method=method, threads=2)
    swapped_result = probsnp(swap_study_alleles(signal_study), method=method, threads=1)
    assert_frame_equal(result.models, swapped_result.models)
    assert_frame_equal(
        *(output.snps.drop(columns=["a1", "a2"]) for output in (result, swapped_result))
    )


def test_precision_is_preserved_at_500_000_samples():
    rng = np.random.default_rng(0)
    copies = rng.binomial(2, [0.3, 0.5, 0.01], (500_000, 3))
    status = (rng.random(500_000) < 0.2 + 0.1 * copies[:, 0]).astype(int)
    result = probsnp(create_spaced_study(copies, status), subsamples=1)
    expected = [compute_probability(status, compute_major_dosage(calls)) for calls in copies.T]
    np.testing.assert_allclose(result.snps["probability"], expected, rtol=1e-7)
    assert result.models["id1"].tolist() == ["snp0"]
    assert -3000 < result.models["log10_p"][0] < -2000


def test_untestable_snps_are_not_selected():
    copies = np.array([[0, -1, -1, 0], [0, -1, -1, 1], [0, -1, 1, 1], [0, -1, 2, 2]])
    result = probsnp(snpcore.Study.from_arrays(copies, [0, 0, 1, 1]))
    assert result.snps["p_value"].isna().tolist() == [True, True, True, False]
    assert result.selected.empty
    assert result.models.empty
    assert "0 of 4 SNPs" in repr(result)


def test_command_writes_each_table(signal_study, tmp_path, run_cli):
    snpcore.write_plink(signal_study, tmp_path / "study")
    paths = {name: tmp_path / f"{name}.tsv" for name in ("out", "models", "selected")}
    output_options = [argument for name, path in paths.items() for argument in (f"--{name}", path)]
    output = run_cli(
        "probsnp", tmp_path / "study", "--method", "published", "--n-single", 2, *output_options
    )
    result = probsnp(signal_study, method="published", n_single=2)
    assert repr(result) in output
    for path, table in zip(
        paths.values(), (result.snps, result.models, result.selected), strict=True
    ):
        written_table = pd.read_csv(path, sep="\t")
        assert list(written_table) == list(table)
        np.testing.assert_allclose(written_table["probability"], table["probability"])


@pytest.mark.parametrize(
    "option", [{"theta": 2}, {"method": "new"}, {"k": -1}, {"n_single": "all"}, {"delta": "x"}]
)
def test_invalid_option_is_named_in_error(signal_study, option):
    with pytest.raises(SnpcoreError, match=f"{next(iter(option))}: expected"):
        probsnp(signal_study, **option)


def test_only_top_representatives_are_paired(signal_study, caplog):
    result = probsnp(signal_study, method="published", k=99, pair_snps=6, subsamples=0)
    top_ids = result.selected.query("representative")["id"].head(6)
    assert set().union(*list_id_pairs(result)) == set(top_ids)
    assert "among the top 6 of" in caplog.text


@pytest.mark.parametrize("name", ["covariates", "strata"])
def test_confounders_adjust_p_values_of_loci_and_pairs(name):
    """Risk depends only on ancestry and on one interaction."""
    rng = np.random.default_rng(0)
    ancestry = np.repeat([0, 1], 2000)
    frequencies = np.full((2, 40), 0.4)
    frequencies[:, 2:12] = [[0.1], [0.9]]
    copies = rng.binomial(2, frequencies[ancestry])
    risk = 0.1 + 0.5 * ancestry + 0.35 * (copies[:, 0] * copies[:, 1] > 0)
    study = create_spaced_study(copies, (rng.random(4000) < risk).astype(int))
    assert len(probsnp(study, subsamples=0).models.query("id2 == ''")) == 12
    result = probsnp(study, subsamples=2, **{name: ancestry})
    scan_table = snpcore.scan(study, **{name: ancestry})
    np.testing.assert_allclose(result.snps["p_value"], scan_table["p_trend"], rtol=1e-9)
    assert set(result.models.query("id2 == ''")["id1"]) == {"snp0", "snp1"}
    assert result.snps["selected"].equals(scan_table["p_trend"] <= 1e-3)
    assert list_id_pairs(result) == [{"snp0", "snp1"}]
