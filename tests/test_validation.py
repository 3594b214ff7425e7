"""Nested validation and the paper's evaluation."""

import numpy as np
import pytest
from sklearn import metrics as sklearn_metrics

import snpcore
from populations import create_study, draw_populations
from snpcore.prediction.model_builder import build_base_rate_model
from snpcore.regression.null_model import NullModel
from snpcore.validation import metrics
from snpcore.validation.cross_validation import ValidationConfig, cross_validate


@pytest.fixture(scope="module")
def validation(signal_study):
    return snpcore.validate(signal_study, folds=4, repeats=2, inner_folds=5)


def test_metrics_match_scikit_learn(validation):
    rows = validation.predictions
    fold_groups = rows.groupby(["repeat", "fold"])
    aucs = [
        sklearn_metrics.roc_auc_score(fold["status"], fold["probability"])
        for _, fold in fold_groups
    ]
    assert validation.folds["auc"].tolist() == pytest.approx(aucs)
    assert validation.auc == pytest.approx(np.mean(aucs))
    status, risk, predicted_status = rows["status"], rows["probability"], rows["call"]
    assert validation.log_loss == pytest.approx(sklearn_metrics.log_loss(status, risk))
    assert validation.brier == pytest.approx(sklearn_metrics.brier_score_loss(status, risk))
    assert validation.accuracy == pytest.approx(
        sklearn_metrics.accuracy_score(status, predicted_status)
    )
    assert validation.sensitivity == pytest.approx(
        sklearn_metrics.recall_score(status, predicted_status)
    )
    assert validation.specificity == pytest.approx(
        sklearn_metrics.recall_score(status, predicted_status, pos_label=0)
    )
    assert validation.mcc == pytest.approx(
        sklearn_metrics.matthews_corrcoef(status, predicted_status)
    )


def test_signal_is_found_and_repeats_do_not_narrow_interval(signal_study, validation):
    single_repeat = snpcore.validate(signal_study, folds=4, inner_folds=5)
    assert 0.7 < validation.auc_interval[0] < validation.auc < validation.auc_interval[1]
    assert np.ptp(validation.auc_interval) == pytest.approx(
        np.ptp(single_repeat.auc_interval), rel=0.1
    )
    assert validation.gain_interval == pytest.approx(np.array(validation.auc_interval) - 0.5)


@pytest.mark.parametrize("copy_count", [1, 3])
def test_auc_standard_error_matches_bootstrap(copy_count):
    rng = np.random.default_rng(0)
    status = rng.integers(0, 2, 200)
    scores = status + rng.normal(size=200)
    resamples = rng.integers(0, 200, (2000, 200))
    bootstrap_error = np.std(
        [metrics.Auc.from_scores(status[indices], scores[indices]).value for indices in resamples]
    )
    groups = np.repeat(np.arange(200), copy_count)
    error = metrics.Auc.from_scores(status[groups], scores[groups]).compute_standard_error(groups)
    assert error == pytest.approx(bootstrap_error, rel=0.06)


def test_training_excludes_held_out_samples_and_their_groups(signal_study):
    groups, training_indices = np.arange(800) // 4, []

    def record_training(training, seed, threads):
        training_indices.append(training.study.sample_indices)
        return build_base_rate_model(training, "spy", {})

    null_model = NullModel.from_study(signal_study, groups=groups)
    result = cross_validate(null_model, record_training, ValidationConfig(5), "spy", None, None)
    assert len(training_indices) == 5
    for fold, sample_indices in enumerate(training_indices):
        is_held_out = result.predictions["fold"] == fold
        assert set(groups[sample_indices]) == set(groups) - set(groups[is_held_out])
        assert abs(signal_study.status[is_held_out].sum() - 80) <= 4


def test_permutations_give_p_value(signal_study):
    result = snpcore.validate(signal_study, "published", folds=3, permutations=9, max_features=10)
    assert result.p_value == 0.1
    assert np.mean(result.permutation_aucs) == pytest.approx(0.5, abs=0.03)


def test_duplicates_inflate_auc_only_without_groups():
    null_study = snpcore.simulate(200, 200, 6000, ld=0)
    sample_indices = np.r_[0:400, 0:400:2]
    study = create_study(null_study.to_numpy()[sample_indices], null_study.status[sample_indices])
    assert snpcore.validate(study, "published", folds=5, groups=None).auc > 0.7
    result = snpcore.validate(study, "published", folds=5)
    assert result.auc_interval[0] < 0.5 < result.auc_interval[1]
    assert "400 samples are duplicates" in result.note


def test_ancestry_gives_no_auc_gain_over_baseline():
    rng = np.random.default_rng(0)
    calls, population = draw_populations(rng, [400, 400], 3000, 0.05)
    study = create_study(calls, rng.random(800) < 0.3 + 0.4 * population)
    result = snpcore.validate(study, folds=5, inner_folds=5, structure="none")
    assert min(result.auc, result.baseline_auc) > 0.62
    assert result.gain < 0.01
    assert snpcore.fit(study).snps.empty
    assert snpcore.fit(study, components=1, structure="none").snps.empty
    assert snpcore.fit(study, strata=population, structure="none").snps.empty


def test_case_only_missingness_inflates_auc_only_for_published_method():
    null_study = snpcore.simulate(300, 300, 2000)
    calls = null_study.to_numpy().copy()
    is_dropped = np.random.default_rng(0).random((600, 50)) < 0.2
    calls[:, :50][is_dropped & (null_study.status[:, None] == 1)] = -1
    study = create_study(calls, null_study.status)
    assert snpcore.validate(study, "published", folds=4).auc > 0.9
    assert snpcore.validate(study, folds=4).auc == pytest.approx(0.5, abs=0.05)


def test_mouse_auc_meets_lower_bound_with_random_folds(mouse_study):
    assert snpcore.validate(mouse_study, groups=None, baseline=False).auc >= 0.76


def test_null_study_inflates_apparent_but_not_nested_accuracy():
    null_study = snpcore.simulate(150, 170, 100_000, ld=0)
    study = null_study.with_status(np.where(np.arange(320) < 20, -1, null_study.status))
    reproduction = snpcore.reproduce(study, folds=5, repeats=3)
    assert reproduction.apparent_accuracy >= 0.995
    assert reproduction.nested.auc_interval[0] < 0.5 < reproduction.nested.auc_interval[1]
    assert len(reproduction.model.snps) == reproduction.n_features < reproduction.n_candidates
    assert reproduction.curve["apparent_accuracy"].iloc[-1] > 0.99
    assert reproduction.curve["nested_accuracy"].max() < 0.6
    ablations = reproduction.ablations
    assert (ablations["apparent_accuracy"] > ablations["nested_accuracy"] + 0.3).all()
    assert reproduction.table["protocol"].str.match("apparent|nested").all()


def test_fewer_cases_than_folds_are_rejected(signal_study):
    subset = signal_study.subset((signal_study.status == 0) | (np.cumsum(signal_study.status) <= 6))
    with pytest.raises(snpcore.SnpcoreError, match=r"folds=10.*found 6 cases"):
        snpcore.validate(subset)
    with pytest.raises(snpcore.SnpcoreError, match=r"inner_folds=10.*found 6 cases"):
        snpcore.fit(subset)
