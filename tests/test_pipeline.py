"""The results and the verdict of `run`."""

import numpy as np
import pandas as pd
import pytest

import snpcore
from populations import create_study, draw_populations, draw_unrelated
from snpcore import SnpcoreError
from snpcore.prediction import fold_qc
from snpcore.report import formatting
from snpcore.structure import sample_structure


@pytest.fixture(scope="module")
def signal_analysis(signal_study):
    return snpcore.run(signal_study, folds=3)


@pytest.fixture(scope="module")
def stratified_study():
    """Only ancestry predicts status."""
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [200, 200], 3000, 0.05)
    return create_study(calls, rng.random(400) < 0.3 + 0.4 * population)


def test_verdict_reports_lead_snp_auc_and_interval(signal_analysis, signal_study):
    verdict = signal_analysis.verdict
    top_snp = signal_study.effects.sort_values("variance")["id1"].iloc[-1]
    assert verdict.signal == "prediction"
    assert f"The strongest is {top_snp} " in verdict.findings["Loci"]
    assert f"{signal_analysis.validation.auc:.3f}" in verdict.findings["Prediction"]
    interval_text = formatting.format_interval(signal_analysis.validation.auc_interval)
    assert interval_text in verdict.findings["Prediction"]
    assert repr(signal_analysis).startswith(verdict.headline)
    assert verdict.headline in signal_analysis._repr_html_()


def test_significant_loci_match_distinct_causal_snps(signal_analysis, signal_study):
    lead_snps = signal_analysis.loci.loc[signal_analysis.loci["significant"], "id"].tolist()
    causal_snps = signal_study.effects["id1"].tolist()
    is_in_ld = snpcore.ld(signal_study, lead_snps + causal_snps).loc[lead_snps, causal_snps] > 0.5
    assert (is_in_ld.sum(axis=1) == 1).all()
    assert is_in_ld.sum(axis=0).max() == 1


def test_null_study_has_no_signal():
    verdict = snpcore.run(snpcore.simulate(200, 200, 2000), folds=3).verdict
    assert (verdict.signal, verdict.headline) == ("none", "No signal found beyond ancestry.")
    assert "Do not use" in verdict.findings["Prediction"]


def test_stratification_is_flagged_and_not_reported_as_signal(stratified_study, monkeypatch):
    invocations = []
    steps = ["select_marker_panel", "find_close_relatives", "compute_ancestry_pcs"]
    for name in [*steps, "compute_top_pcs"]:
        spy = record_invocations(getattr(sample_structure, name), invocations)
        monkeypatch.setattr(sample_structure, name, spy)
    verdict = snpcore.run(stratified_study, folds=3).verdict
    assert verdict.signal == "none"
    assert verdict.figures["unadjusted_lambda"] > 2 > 1.1 > verdict.figures["lambda"]
    assert verdict.figures["baseline_auc"] > 0.6
    assert "differ in ancestry" in verdict.cautions[0]
    # QC seeks duplicates before it filters, and the analysis then uses the passing data.
    assert sorted(invocations) == sorted(2 * steps)


def record_invocations(function, invocations):
    def record_and_invoke(*arguments):
        invocations.append(function.__name__)
        return function(*arguments)

    return record_and_invoke


def test_stratification_is_not_signal_with_zero_components(stratified_study):
    verdict = snpcore.run(stratified_study, folds=3, components=0).verdict
    assert verdict.figures["auc_low"] > 0.5
    assert verdict.signal == "none"
    assert "differ in ancestry" in verdict.cautions[0]


def test_duplicates_inflate_only_the_unadjusted_scan():
    rng = np.random.default_rng(0)
    calls, status = draw_unrelated(rng, 150, rng.uniform(0.2, 0.5, 4000)), rng.integers(0, 2, 150)
    study = create_study(np.tile(calls, (2, 1)), np.tile(status, 2))
    analysis = snpcore.run(study, folds=3, check_duplicates=False)
    assert analysis.unadjusted_lambda > 1.8
    assert analysis.scan.attrs["lambda"] == pytest.approx(1, abs=0.1)
    assert analysis.verdict.signal == "none"
    assert "mixed model" in analysis.verdict.findings["Ancestry"]
    assert len(analysis.relatives) == 150


def test_a_snp_has_one_corrected_p_value(signal_study):
    analysis = snpcore.run(signal_study, folds=2, inner_folds=3)
    loci, n_tests = analysis.loci, analysis.scan["p_trend"].count()
    np.testing.assert_allclose(loci["p_corrected"], np.minimum(n_tests * loci["p_trend"], 1))
    models = analysis.probsnp.models.query("id2 == ''").merge(loci, left_on="id1", right_on="id")
    assert not models.empty
    np.testing.assert_allclose(models["p_adjusted"], models["p_corrected"], rtol=1e-9)
    assert analysis.lead_snps.threshold == 0.05 / n_tests


def test_status_dependent_filters_run_per_fold_and_remove_batch_artefact(monkeypatch):
    rng = np.random.default_rng(0)
    calls, status = draw_unrelated(rng, 600, np.full(300, 0.5)), np.arange(600) % 2
    # Batch effect: in controls, 70% of heterozygotes at five SNPs are called as homozygotes.
    is_affected = np.outer(1 - status, np.arange(300) < 5).astype(bool)
    calls[(calls == 1) & (rng.random(calls.shape) < 0.7) & is_affected] = 0
    study = create_study(calls, status)
    assert snpcore.run(study, folds=3, hwe=None).verdict.signal == "prediction"

    sample_counts, original_filter = [], fold_qc.screen_snps

    def record_sample_count(study, *arguments):
        sample_counts.append(study.n_samples)
        return original_filter(study, *arguments)

    monkeypatch.setattr(fold_qc, "screen_snps", record_sample_count)
    analysis = snpcore.run(study, folds=3)
    assert analysis.verdict.signal == "none"
    assert len(analysis.scan) == 295
    assert sample_counts == [400] * 3


@pytest.mark.parametrize("method", ["nbc", "published", "bayes"])
def test_held_out_scores_use_correct_snp_indices_after_filtering(method):
    rng = np.random.default_rng(0)
    calls = draw_unrelated(rng, 300, np.full(60, 0.5))
    status = calls[:, 50] + rng.normal(0, 0.2, 300) > 1
    calls[:, :10], calls[:, 10:20] = 0, 1
    analysis = snpcore.run(create_study(calls, status), method=method, folds=3)
    assert len(analysis.scan) == 40
    assert analysis.model.heaviest(1)["id"].item() == analysis.loci["id"].iloc[0]
    assert analysis.validation.auc > 0.75


def test_covariates_without_ids_stay_aligned_after_sample_filtering():
    rng = np.random.default_rng(0)
    calls, age = draw_unrelated(rng, 300, np.full(200, 0.3)), rng.normal(50, 10, 300)
    calls[:3, :100] = -1
    study = create_study(calls, age + rng.normal(0, 5, 300) > 50)
    age[5] = np.nan
    analysis = snpcore.run(study, covariates=pd.DataFrame({"age": age}), folds=3)
    assert analysis.null_model.study.n_samples == 296
    assert analysis.validation.auc > 0.85
    assert analysis.verdict.headline == "No signal found beyond ancestry and covariates."
    assert any("lack a covariate" in caution for caution in analysis.verdict.cautions)


def test_high_qc_removal_rate_is_reported():
    calls = draw_unrelated(np.random.default_rng(0), 100, np.full(100, 0.3))
    status = np.arange(100) % 2
    calls[:20, 5:] = -1
    verdict = snpcore.run(create_study(calls, status), folds=2).verdict
    assert "20 of 100 samples" in verdict.cautions[0]
    calls[status == 1, 5:] = -1
    with pytest.raises(SnpcoreError, match=r"(?s)every case fails it.* for call rate: 60"):
        snpcore.run(create_study(calls, status))


def test_exercise_verdict_reports_stratification_locus_and_weak_prediction(exercise_study):
    verdict = snpcore.run(exercise_study, folds=5).verdict
    assert "weak" in verdict.headline
    assert "rs870041" in verdict.findings["Loci"]
    assert "differ in ancestry" in verdict.cautions[0]


def test_mouse_verdict_reports_signal_on_chromosome_17(mouse_study):
    analysis = snpcore.run(mouse_study, folds=3)
    assert analysis.verdict.signal == "prediction"
    assert analysis.loci["chrom"].iloc[0] == "17"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "lasso"}, "method: expected"),
        ({"folds": 1}, "folds: expected"),
        ({"components": -1}, "components: expected"),
        ({"inner_folds": 1}, "inner_folds: expected"),
        ({"fold": 3}, "found 'fold'"),
        ({"pheno": "p.tsv"}, "no read options"),
    ],
)
def test_invalid_options_are_rejected(options, message, signal_study):
    with pytest.raises(SnpcoreError, match=message):
        snpcore.run(signal_study, **options)


@pytest.mark.parametrize(
    ("log10_p", "text"), [(0, "1"), (-1.5, "0.032"), (-4.001, "1.0e-4"), (-999.7, "2.0e-1000")]
)
def test_p_values_are_formatted_from_logarithms(log10_p, text):
    assert formatting.format_p_value(log10_p) == text
