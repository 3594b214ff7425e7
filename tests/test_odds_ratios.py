"""Odds ratios, against maximum likelihood and Firth's penalized likelihood."""

import numpy as np
import pytest
from scipy.special import expit

import snpcore
from populations import add_missing_calls, create_study, draw_unrelated
from regression_oracles import add_intercept, fit_firth, fit_logistic


def draw_confounders(rng, n_samples, adjustment):
    """Return the options of `scan`, and the equivalent columns."""
    strata, covariates = rng.integers(0, 4, n_samples), rng.normal(size=(n_samples, 3))
    if adjustment == "strata":
        return {"strata": strata}, np.eye(4)[strata][:, 1:]
    return ({"covariates": covariates}, covariates) if adjustment else ({}, covariates[:, :0])


@pytest.mark.parametrize("adjustment", ["strata", "covariates"])
@pytest.mark.parametrize(("n_samples", "intercept"), [(257, -1), (1023, -1), (3000, -5)])
def test_estimates_are_within_a_tenth_of_a_standard_error(
    iter_cpu_levels, adjustment, n_samples, intercept
):
    rng = np.random.default_rng(n_samples)
    calls = draw_unrelated(rng, n_samples, np.geomspace(0.5, 0.005, 60))
    options, columns = draw_confounders(rng, n_samples, adjustment)
    log_odds = intercept + columns[:, 0] + calls[:, [0, 20, 40]] @ [np.log(5), -1, 1]
    status = rng.random(n_samples) < expit(log_odds)
    calls, expected = add_missing_calls(rng, calls, 0.01), []
    for copies in calls.T:
        beta, covariance, _ = fit_logistic(
            add_intercept(columns, copies)[copies >= 0], status[copies >= 0]
        )
        expected.append((beta[-1], np.sqrt(covariance[-1, -1])))
    estimates, errors = np.transpose(expected)
    is_finite = (errors < 5) & (np.abs(estimates) < 8) & (errors > 1e-3)
    assert is_finite.sum() > 40
    for _ in iter_cpu_levels():
        table = snpcore.scan(create_study(calls, status), **options)[is_finite]
        assert (
            np.abs(table["log_odds_ratio"] - estimates[is_finite]) < 0.1 * errors[is_finite]
        ).all()
        np.testing.assert_allclose(table["standard_error"], errors[is_finite], rtol=0.1)


@pytest.mark.parametrize("adjustment", [None, "strata", "covariates"])
def test_separated_snps_have_firths_estimate(iter_cpu_levels, adjustment):
    rng = np.random.default_rng(0)
    options, columns = draw_confounders(rng, 600, adjustment)
    status = rng.random(600) < expit(columns.sum(axis=1) / 2 - 1)
    calls = np.zeros((600, 6), np.int8)
    for snp, (label, n_carriers) in enumerate([(1, 1), (0, 1), (1, 3), (0, 12), (1, 90), (1, 8)]):
        calls[rng.permutation(np.flatnonzero(status == label))[:n_carriers], snp] = 1
    calls[np.flatnonzero(calls[:, 5])[:2], 5] = 2
    expected = [fit_firth(add_intercept(copies, columns), status)[1] for copies in calls.T]
    for _ in iter_cpu_levels():
        table = snpcore.scan(create_study(calls, status), **options)
        assert (np.abs(table["log_odds_ratio"] - expected) < 0.1 * table["standard_error"]).all()
        assert table["standard_error"].between(0.5, 2.5).all()


def test_matched_pairs_have_the_conditional_estimate():
    rng = np.random.default_rng(0)
    status = np.arange(400) % 2
    calls = rng.binomial(1, 0.2 + 0.3 * status)
    differences = np.diff(calls.reshape(-1, 2))
    n_higher, n_lower = np.sum(differences > 0), np.sum(differences < 0)
    row = snpcore.scan(create_study(calls[:, None], status), strata=np.arange(400) // 2).iloc[0]
    assert row["log_odds_ratio"] == pytest.approx(np.log(n_higher / n_lower), abs=1e-3)
    assert row["standard_error"] == pytest.approx(np.sqrt(1 / n_higher + 1 / n_lower), rel=0.1)
