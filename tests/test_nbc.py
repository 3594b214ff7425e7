"""The default learner's weights, calibration and test of signal."""

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score

import snpcore
from snpcore.prediction.learners.genotype_weights import compute_genotype_weights
from snpcore.regression.glm import fit_logistic
from snpcore.regression.null_model import NullModel


def draw_status(rng, log_odds):
    return (rng.random(len(log_odds)) < expit(log_odds)).astype(int)


@pytest.mark.parametrize("coding", [[0, 1, 2], [0, 1, 1], [0, 0, 1], [0, 1, 0]])
def test_weights_recover_each_coding(coding):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.45, (40_000, 1))
    status = draw_status(rng, 0.4 * np.array(coding)[genotypes[:, 0]] - 0.3)
    study = snpcore.Study.from_arrays(genotypes, status)
    (weights,) = compute_genotype_weights(NullModel.from_study(study), np.array([0]), 1)
    assert weights[:3] - weights[0] == pytest.approx(0.4 * np.array(coding), abs=0.06)
    assert weights[genotypes].mean() == pytest.approx(0)
    assert weights[3] == 0


def test_weights_adjust_for_strata():
    rng = np.random.default_rng(0)
    stratum = np.arange(20_000) % 2
    genotypes = rng.binomial(2, 0.2 + 0.5 * stratum)[:, None]
    study = snpcore.Study.from_arrays(genotypes, draw_status(rng, 2.0 * stratum - 1))
    assert np.ptp(compute_genotype_weights(NullModel.from_study(study), np.array([0]), 1)) > 1
    stratified_model = NullModel.from_study(study, strata=stratum)
    assert np.ptp(compute_genotype_weights(stratified_model, np.array([0]), 1)) < 0.12


@pytest.mark.parametrize(("n_causal", "intercept"), [(10, 0), (150, 0), (20, -2.6)])
def test_probabilities_are_calibrated_on_held_out_samples(n_causal, intercept):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, rng.uniform(0.1, 0.9, 1000), (10_000, 1000))
    score = genotypes[:, :n_causal] @ rng.normal(size=n_causal)
    status = draw_status(rng, intercept + 1.2 * (score - score.mean()) / score.std())
    study = snpcore.Study.from_arrays(genotypes, status)
    training, test = study.subset(np.arange(3000)), study.subset(np.arange(3000, 10_000))
    predictions = snpcore.fit(training, groups=None).predict(test)
    slope = fit_logistic(predictions[["log_odds"]].to_numpy(), test.status)[1]
    assert slope == pytest.approx(1, abs=0.2)
    assert predictions.probability.mean() == pytest.approx(test.status.mean(), abs=0.025)
    assert roc_auc_score(test.status, predictions.log_odds) > 0.65
    base_rates = np.full(test.n_samples, training.status.mean())
    assert log_loss(test.status, predictions.probability) < log_loss(test.status, base_rates)


def test_signal_test_controls_false_positive_rate():
    studies = (snpcore.simulate(60, 140, 1000, seed=seed) for seed in range(40))
    # At a 5% false-positive rate, P(more than 4 of 40) < 0.05.
    assert sum(snpcore.fit(study, groups=None).details["signal"] for study in studies) <= 4


@pytest.mark.parametrize("inner_folds", [2, 3])
def test_few_inner_folds_still_find_signal(signal_study, inner_folds):
    model = snpcore.fit(signal_study, inner_folds=inner_folds)
    assert roc_auc_score(signal_study.status, model.predict(signal_study).probability) > 0.75
