"""The logistic fit of the covariates, and the designs that are refused."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import snpcore
from populations import create_study, draw_populations
from regression_oracles import add_intercept
from regression_oracles import fit_logistic as fit_exactly
from snpcore import SnpcoreError
from snpcore.regression.glm import compute_log_odds, fit_logistic
from snpcore.utils.clustering import cluster_values


@pytest.fixture(scope="module")
def study():
    return snpcore.simulate(300, 300, 50)


def test_fit_is_invariant_to_reparametrization():
    rng = np.random.default_rng(0)
    year = rng.uniform(1940, 1990, 1000)
    scaled_year = (year - 1965) / 15
    status = rng.logistic(size=1000) < scaled_year**2 - 1
    designs = [np.column_stack([x, x**2]) for x in (year, scaled_year)]
    designs.append(np.column_stack([designs[0], 3 * year - 5, np.ones(1000)]))
    expected = add_intercept(designs[1]) @ fit_exactly(add_intercept(designs[1]), status)[0]
    actual = [compute_log_odds(design, fit_logistic(design, status)) for design in designs]
    np.testing.assert_allclose(actual[0], expected, atol=1e-3)
    np.testing.assert_allclose(actual[1:], [actual[0]] * 2, atol=1e-7)


@pytest.mark.parametrize("function", [snpcore.scan, snpcore.fit, snpcore.scan_pairs])
def test_separation_is_refused_with_its_cause(study, function):
    rng = np.random.default_rng(0)
    age, plates = (
        rng.normal(size=600),
        np.char.add("plate", (2 * study.status + np.arange(600) % 2).astype(str)),
    )
    row_numbers = np.argsort(np.argsort(study.status, kind="stable")) + 0.5
    for name, values in ("batch", plates), ("order", row_numbers):
        with pytest.raises(
            SnpcoreError, match=f"^covariate '{name}': expected cases and controls to"
        ):
            function(study, covariates=pd.DataFrame({"age": age, name: values}))
    with pytest.raises(SnpcoreError, match=r"^strata: expected cases and controls to overlap"):
        function(study, strata=plates)
    with pytest.raises(SnpcoreError, match=r"^covariate 'a', covariate 'b': expected cases and"):
        function(study, covariates=pd.DataFrame({"a": age, "b": age + study.status}))


def test_ancestry_that_fixes_status_is_refused():
    calls, population = draw_populations(np.random.default_rng(0), [150, 150], 400, 0.1)
    with pytest.raises(SnpcoreError, match=r"^the principal components: expected cases and"):
        snpcore.scan(create_study(calls, population))


def test_batch_of_one_class_is_reported(study, caplog):
    batches = np.where((study.status == 0) & (np.arange(600) % 3 == 0), "external", "local")
    table = snpcore.scan(study, covariates=pd.DataFrame({"batch": batches}))
    assert f"{np.sum(batches == 'external')} samples is determined" in caplog.text
    expected = snpcore.scan(study.subset(batches == "local"))["chi2_trend"]
    np.testing.assert_allclose(table["chi2_trend"], expected, atol=0.02, rtol=0.01)


def test_too_many_covariates_are_refused(study, caplog):
    covariates = np.random.default_rng(0).normal(size=(600, 700))
    for n_columns in 61, 700:
        with pytest.raises(
            SnpcoreError, match="expected at most 60 covariate columns for 300 cases"
        ):
            snpcore.scan(study, covariates=covariates[:, :n_columns])
    assert snpcore.scan(study, covariates=covariates[:, :60])["p_trend"].notna().all()
    assert "60 covariate columns for 600 samples can inflate the chi-squares by 11%" in caplog.text


@pytest.mark.parametrize("seed", range(5))
def test_clusters_have_the_smallest_sum_of_squares(seed):
    rng = np.random.default_rng(seed)
    values = np.sort(np.append(rng.integers(0, 128, 12), [0, 127])).astype(float)

    def sum_squares(groups):
        return sum(group.var() * len(group) for group in groups)

    codes = cluster_values(values, 4)
    expected = min(sum_squares(np.split(values, cuts)) for cuts in combinations(range(1, 14), 3))
    assert sum_squares(values[codes == code] for code in range(4)) == pytest.approx(expected)
    assert cluster_values(values, 8, tolerance=expected + 1e-6).max() == 3
