import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import snpcore
from snpcore.validation.metrics import CV_SE_MULTIPLIER


@pytest.fixture(scope="module")
def study():
    return snpcore.simulate(200, 200, 400, causal=3, heritability=0.5)


@pytest.fixture(scope="module")
def comparison(study):
    return snpcore.compare(study, ["published", "bayes"], folds=3, repeats=2, seed=4)


def test_each_learner_matches_validate_on_same_folds(study, comparison):
    expected = snpcore.validate(study, "published", folds=3, repeats=2, seed=4)
    pd.testing.assert_frame_equal(
        comparison.validations["published"].predictions, expected.predictions
    )
    assert comparison.validations["bayes"].predictions.fold.equals(expected.predictions.fold)
    assert comparison.table.auc[0] == expected.auc


def test_differences_match_metrics_table(comparison):
    table, differences = comparison.table.set_index("method"), comparison.differences
    assert differences[["method", "other"]].to_numpy().tolist() == [["bayes", "published"]] * 2
    for row in differences.itertuples():
        assert row.difference == pytest.approx(table[row.measure].diff().iloc[1])
        (line,) = [text for text in repr(comparison).splitlines() if f"{row.low:+.4f} to" in text]
        assert line.endswith("not clear" if row.low < 0 < row.high else "bayes is better")


def test_log_loss_interval_matches_paired_bootstrap(comparison):
    rng, standard_errors = np.random.default_rng(0), []
    for repeat in (0, 1):
        first, second = (
            validation.predictions[validation.predictions.repeat == repeat]
            for validation in comparison.validations.values()
        )
        differences = [
            log_loss(second.status, second.probability, sample_weight=weights)
            - log_loss(first.status, first.probability, sample_weight=weights)
            for weights in rng.poisson(size=(200, len(first)))
        ]
        standard_errors.append(np.std(differences))
    row = comparison.differences.set_index("measure").loc["log_loss"]
    assert (row.high - row.low) / 2 == pytest.approx(
        1.96 * CV_SE_MULTIPLIER * np.mean(standard_errors), rel=0.12
    )


@pytest.mark.parametrize("methods", ["nbc", [], ["nbc", "nbc"], ["nbc", "lasso"]])
def test_invalid_methods_are_rejected(methods, signal_study):
    with pytest.raises(snpcore.SnpcoreError, match="methods: expected"):
        snpcore.compare(signal_study, methods)


def test_command_prints_and_writes_both_tables(study, run_cli, tmp_path):
    snpcore.write_plink(study, tmp_path / "study")
    output_options = "--out", tmp_path / "table.tsv", "--differences", tmp_path / "pairs.tsv"
    assert "bayes - nbc, AUC" in run_cli(
        "compare", tmp_path / "study", "--folds", 2, *output_options
    )
    assert pd.read_table(output_options[1]).method.tolist() == ["nbc", "published", "bayes"]
    assert len(pd.read_table(output_options[3])) == 6
