import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import snpcore
from snpcore.regression.glm import fit_logistic


def fit_bayes(study, **options):
    return snpcore.fit(study, "bayes", **({"groups": None} | options))


def draw_genotypes(rng, n_samples, n_snps):
    return rng.binomial(2, rng.uniform(0.1, 0.9, n_snps), (n_samples, n_snps))


def draw_status(rng, log_odds):
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


def split_study(genotypes, status, n_training):
    study = snpcore.Study.from_arrays(genotypes, status)
    is_training = np.arange(len(status)) < n_training
    return study.subset(is_training), study.subset(~is_training)


def compute_excess_log_loss(model, test):
    base_rates = np.full(test.n_samples, model.case_share)
    model_loss = log_loss(test.status, model.predict(test).probability)
    return model_loss - log_loss(test.status, base_rates)


@pytest.fixture(scope="module")
def small_study():
    return snpcore.simulate(150, 151, 300, causal=3, heritability=0.5, missing=0.02)


@pytest.fixture(scope="module")
def small_model(small_study):
    return fit_bayes(small_study, threads=1)


def test_fit_recovers_each_locus_and_its_coding():
    rng = np.random.default_rng(0)
    genotypes = draw_genotypes(rng, 3000, 200)
    genotypes[:, :4] = rng.binomial(2, [0.3, 0.4, 0.45, 0.7], (3000, 4))
    a, b, c, d = genotypes[:, :4].T
    status = draw_status(rng, 0.9 * a + 1.2 * (b > 0) + 1.3 * (c == 2) - 1.2 * (d == 2) - 1)
    study = snpcore.Study.from_arrays(genotypes, status)
    model = fit_bayes(study)
    included_snps = model.snps[model.snps.inclusion > 0.9]
    assert included_snps.id.tolist() == study.snps.id[:4].tolist()
    assert included_snps.coding.tolist() == ["additive", "dominant", "recessive", "recessive"]
    effects = included_snps.weight_2 - included_snps.weight_0
    assert effects.tolist() == pytest.approx([1.8, 1.2, 1.3, -1.2], abs=0.3)
    assert (model.snps.weight_missing == 0).all()
    assert model.details["signal"]
    assert model.details["converged"]


def test_identical_snps_get_equal_effects():
    rng = np.random.default_rng(0)
    genotypes = draw_genotypes(rng, 1000, 300)
    genotypes[:, 100:104] = rng.binomial(2, 0.4, (1000, 1))
    study = snpcore.Study.from_arrays(genotypes, draw_status(rng, 1.5 * genotypes[:, 100] - 1.2))
    snps = fit_bayes(study).snps.set_index("id").loc[study.snps.id[100:104]]
    effects = snps.weight_2 - snps.weight_0
    assert (effects / effects.sum()).tolist() == pytest.approx([0.25] * 4, abs=0.06)


@pytest.mark.parametrize(("n_causal", "intercept"), [(10, 0), (400, 0), (40, -2.6)])
def test_probabilities_are_calibrated_on_held_out_samples(n_causal, intercept):
    rng = np.random.default_rng(0)
    genotypes = draw_genotypes(rng, 12_000, 400)
    score = genotypes[:, :n_causal] @ rng.normal(size=n_causal)
    status = draw_status(rng, intercept + 1.2 * (score - score.mean()) / score.std())
    training, test = split_study(genotypes, status, 3000)
    predictions = fit_bayes(training).predict(test)
    slope = fit_logistic(predictions[["log_odds"]].to_numpy(), test.status)[1]
    assert slope == pytest.approx(1, abs=0.2)
    assert predictions.probability.mean() == pytest.approx(test.status.mean(), abs=0.025)
    assert roc_auc_score(test.status, predictions.log_odds) > 0.68


def test_case_only_missingness_gives_no_signal(caplog):
    rng = np.random.default_rng(0)
    genotypes, status = draw_genotypes(rng, 3000, 1000), rng.integers(2, size=3000)
    genotypes[:, :200][(rng.random((3000, 200)) < 0.2) & (status[:, None] == 1)] = -1
    training, test = split_study(genotypes, status, 1000)
    model = fit_bayes(training)
    assert compute_excess_log_loss(model, test) == pytest.approx(0, abs=0.005)
    assert not model.details["signal"]
    assert "no signal" in caplog.text


def test_groups_prevent_overfitting_to_duplicates():
    rng = np.random.default_rng(0)
    genotypes, status = draw_genotypes(rng, 3400, 500), rng.integers(2, size=3400)
    sample_indices = np.concatenate([np.arange(400), np.arange(400), np.arange(3400)])
    training, test = split_study(genotypes[sample_indices], status[sample_indices], 1200)
    assert compute_excess_log_loss(fit_bayes(training), test) > 0.05
    assert compute_excess_log_loss(fit_bayes(training, groups=sample_indices[:1200]), test) < 0.01


def test_snp_effect_mediated_by_covariate_is_excluded():
    rng = np.random.default_rng(0)
    genotypes = draw_genotypes(rng, 2000, 200)
    genotypes[:, :2] = rng.binomial(2, 0.5, (2000, 2))
    exposure = genotypes[:, 0] - 1 + rng.normal(0, 0.3, 2000)
    status = draw_status(rng, 1.3 * exposure + 0.8 * (genotypes[:, 1] - 1) - 1)
    study, covariates = snpcore.Study.from_arrays(genotypes, status), pd.DataFrame({"x": exposure})
    proxy, locus = study.snps.id[:2]
    assert fit_bayes(study).snps.query("inclusion > 0.9").id.tolist() == [proxy, locus]
    model = fit_bayes(study, covariates=covariates)
    assert model.snps.query("inclusion > 0.9").id.tolist() == [locus]
    risk = model.predict(study, covariates=covariates).probability
    assert risk.mean() == pytest.approx(status.mean(), abs=0.01)


def test_threads_and_cpu_level_do_not_affect_result(small_study, small_model, cpu_level):
    model = fit_bayes(small_study, threads=3)
    pd.testing.assert_frame_equal(model.snps, small_model.snps, check_exact=True)
    assert model.intercept == small_model.intercept


def test_allele_order_does_not_affect_result(small_study):
    genotypes = small_study.to_numpy()
    genotypes[:, 0] = np.append(np.arange(300) % 3, 1)  # A frequency of exactly one half.
    swapped_calls = np.where((genotypes >= 0) & (np.arange(300) % 2 == 0), 2 - genotypes, genotypes)
    studies = [
        snpcore.Study.from_arrays(calls, small_study.status) for calls in (genotypes, swapped_calls)
    ]
    first, second = (fit_bayes(study).predict(study).log_odds for study in studies)
    np.testing.assert_allclose(first, second, atol=1e-12)


@pytest.mark.parametrize("step", [2, 4])
def test_subset_view_and_copy_give_same_fit(signal_study, step):
    view = signal_study.subset(np.arange(0, 800, step), np.arange(300))
    copied_study = snpcore.Study.from_arrays(view.to_numpy(), view.status)
    assert fit_bayes(view).details == fit_bayes(copied_study).details


def test_saved_model_keeps_its_columns(small_study, small_model, tmp_path):
    small_model.save(tmp_path / "model.json")
    loaded_model = snpcore.load_model(tmp_path / "model.json")
    assert loaded_model.snps.coding.tolist() == small_model.snps.coding.tolist()
    pd.testing.assert_frame_equal(
        loaded_model.predict(small_study), small_model.predict(small_study)
    )


def test_monomorphic_snps_give_base_rate():
    genotypes = np.tile([0, 1, 2, -1], (40, 1))
    study = snpcore.Study.from_arrays(genotypes, np.arange(40) < 10)
    model = fit_bayes(study)
    assert model.snps.empty
    assert model.predict(study).probability.tolist() == pytest.approx([0.25] * 40)


def test_perfect_separation_gives_finite_accurate_probabilities():
    genotypes = draw_genotypes(np.random.default_rng(0), 600, 50)
    study = snpcore.Study.from_arrays(genotypes, genotypes[:, 0] == 2)
    assert log_loss(study.status, fit_bayes(study).predict(study).probability) < 0.05


def test_too_few_cases_are_rejected():
    study = snpcore.Study.from_arrays(
        draw_genotypes(np.random.default_rng(0), 30, 5), np.arange(30) < 3
    )
    with pytest.raises(snpcore.SnpcoreError, match="at least 4 cases and 4 controls, found 3"):
        fit_bayes(study)


def test_causal_snp_is_detected_at_low_proposal_rate():
    study = snpcore.simulate(300, 300, 60_000, causal=1, heritability=0.25, ld=0)
    model = fit_bayes(study)
    assert model.snps.query("inclusion > 0.9").id.tolist() == study.effects.id1.tolist()
