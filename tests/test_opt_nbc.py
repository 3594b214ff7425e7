"""OptNBC, SubOptNBC and the published model, against an oracle that refits per candidate."""

import numpy as np
import pytest

import oracles
import snpcore
from snpcore.regression.folds import assign_folds
from snpcore.regression.null_model import NullModel
from snpcore.selection.opt_nbc import OptNbcOptions


@pytest.mark.parametrize("n_samples", [63, 257, 1030])
@pytest.mark.parametrize("missing_mode", ["ignore", "state"])
@pytest.mark.parametrize("rank", [0, 1])
def test_forward_phase_matches_oracle(iter_cpu_levels, n_samples, missing_mode, rank):
    shape = n_samples // 4, n_samples - n_samples // 4, 30
    study = snpcore.simulate(*shape, causal=6, missing=0.05, ld=0.6, seed=n_samples)
    coding = snpcore.snp2bin(study, missing=missing_mode)
    expected = oracles.run_opt_nbc(coding.to_numpy(), study.status, rank, None, 1)
    assert len(expected) > 3
    for _ in iter_cpu_levels():
        actual = snpcore.opt_nbc(coding, suboptimal=rank, stop_accuracy=None, backward=None)
        assert actual.index.tolist() == expected


def test_stopping_rules_of_both_phases_match_oracle():
    removal_count = 0
    for seed in range(6):
        study = snpcore.simulate(40, 50, 40, causal=4, heritability=0.6, ld=0.9, seed=seed)
        coding = snpcore.snp2bin(study, missing="state")
        expected = oracles.run_opt_nbc(coding.to_numpy(), study.status, 1, 0.9, 0.6)
        options = {"suboptimal": True, "stop_accuracy": 0.9, "backward_accuracy": 0.6}
        assert snpcore.opt_nbc(coding, **options).index.tolist() == expected
        removal_count += len(snpcore.opt_nbc(coding, backward=None, **options)) - len(expected)
    assert removal_count > 0


def test_cross_validated_score_matches_oracle():
    study = snpcore.simulate(100, 120, 15, causal=5, missing=0.05)
    coding = snpcore.snp2bin(study)
    folds = assign_folds(NullModel.from_study(study), 10, np.random.default_rng(0))
    expected = oracles.run_opt_nbc(coding.to_numpy(), study.status, 0, None, 1, folds)
    actual = snpcore.opt_nbc(coding, score="cv", stop_accuracy=None, backward=None)
    assert actual.index.tolist() == expected


def test_opt_nbc_matches_oracle_on_real_genotypes(exercise_study):
    coding = snpcore.snp2bin(exercise_study.subset(snps=np.arange(440, 480)))
    expected = oracles.run_opt_nbc(coding.to_numpy(), exercise_study.status, 0, None, 1)
    assert snpcore.opt_nbc(coding, backward=None).index.tolist() == expected


def test_each_step_selects_maximum_score_near_separation():
    """Late steps have few uncertain samples, which is the worst case for the screening bound."""
    study = snpcore.simulate(150, 100, 4000, missing=0.03, min_frequency=0.01, ld=0)
    coding = snpcore.snp2bin(study)
    codes, sign = coding.to_numpy(), 1 - 2 * study.status[:, None]
    prior = oracles.predict_naive_bayes(codes[:, :0], study.status, codes[:, :0])[:, None]
    snp_log_odds = [
        oracles.predict_naive_bayes(snp[:, None], study.status, snp[:, None]) for snp in codes.T
    ]
    terms = np.column_stack(snp_log_odds) - prior
    selected_snps = snpcore.opt_nbc(coding, stop_accuracy=None, backward=None, max_features=150)
    assert len(selected_snps) == 150
    for step, snp in enumerate(selected_snps.index):
        previous_snps = selected_snps.index[:step]
        log_odds = prior + terms[:, previous_snps].sum(axis=1, keepdims=True) + terms
        scores = -np.logaddexp(0, sign * log_odds).sum(axis=0)
        scores[previous_snps] = -np.inf
        assert [scores[snp], selected_snps["score"].iloc[step]] == pytest.approx([scores.max()] * 2)


def test_published_model_uses_second_classifier_near_threshold():
    full_study = snpcore.simulate(400, 400, 300, causal=5, missing=0.05)
    study = full_study.subset(np.arange(800) < 300)
    coding = snpcore.snp2bin(study, missing="state")
    candidates = snpcore.iter_mmpc(coding)
    codes = (coding.levels[:, 1] >> (full_study.to_numpy() & 3)) & 1
    features = [snpcore.opt_nbc(coding, candidates, suboptimal=rank).index for rank in (0, 1)]
    primary_log_odds, secondary_log_odds = (
        oracles.predict_naive_bayes(codes[:300, columns], study.status, codes[:, columns])
        for columns in features
    )
    is_uncertain = np.abs(1 / (1 + np.exp(-primary_log_odds)) - 0.5) < 0.05
    assert is_uncertain.any()
    predictions = snpcore.fit(study, "published").predict(full_study)
    np.testing.assert_allclose(
        predictions["log_odds"],
        np.where(is_uncertain, secondary_log_odds, primary_log_odds),
        atol=1e-9,
    )


def test_leave_one_out_accuracy_matches_refitting():
    study = snpcore.simulate(50, 70, 30, causal=4, missing=0.1)
    coding = snpcore.snp2bin(study)
    [path] = OptNbcOptions(max_features=5).search_paths(
        coding.null_model, coding.get_coded_snps(np.arange(30)), 0, None
    )
    for length in range(1, 6):
        columns = coding.to_numpy()[:, path.feature_indices[:length]]
        assert path.accuracy[length - 1] == oracles.compute_loo_accuracy(columns, study.status)
