"""Every analysis works from one null model, so `run` and the single functions agree."""

import pickle

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import snpcore
from snpcore.regression import null_model
from snpcore.regression.null_model import NullModel

TABLE_OPTIONS = ("covariates", "strata")


@pytest.fixture(scope="module")
def adjustments(signal_study):
    rng, status = np.random.default_rng(0), signal_study.status
    covariates = pd.DataFrame({"age": rng.normal(50 + 3 * status, 10)})
    strata = rng.binomial(2, 0.4 + 0.2 * status)
    return {"covariates": covariates, "strata": strata, "components": 2}


@pytest.mark.parametrize(
    "names",
    [(), ("covariates",), ("strata",), ("components",), (*TABLE_OPTIONS, "components")],
    ids=str,
)
def test_run_matches_individual_functions(names, adjustments, signal_study):
    options = {name: adjustments[name] for name in names}
    analysis = snpcore.run(signal_study, folds=3, **options)
    assert analysis.qc.study.n_snps == signal_study.n_snps
    assert len(analysis.model.snps)
    probsnp = snpcore.probsnp(signal_study, **options)
    validation = snpcore.validate(signal_study, folds=3, **options)
    for actual, expected in [
        (analysis.scan, snpcore.scan(signal_study, **options)),
        (analysis.probsnp.selected, probsnp.selected),
        (analysis.probsnp.models, probsnp.models),
        (analysis.model.snps, snpcore.fit(signal_study, **options).snps),
        (analysis.validation.predictions, validation.predictions),
    ]:
        assert_frame_equal(actual, expected, check_exact=True)
    assert analysis.validation.gain == validation.gain


def test_run_and_compare_parse_each_table_once(adjustments, signal_study, monkeypatch, tmp_path):
    parsed_table_ids = []
    for name in "read_covariates", "read_labels":
        read_table = getattr(null_model, name)

        def record_table(study, table, *arguments, read_table=read_table):
            parsed_table_ids.append(id(table))
            return read_table(study, table, *arguments)

        monkeypatch.setattr(null_model, name, record_table)
    snpcore.run(signal_study, tmp_path, folds=2, **adjustments)
    snpcore.compare(signal_study, ["nbc", "published"], folds=2, **adjustments)
    assert parsed_table_ids == [id(adjustments[name]) for name in TABLE_OPTIONS] * 2


def test_subset_is_refitted_on_its_own_samples(adjustments, signal_study):
    model = NullModel.from_study(signal_study, adjustments["covariates"])
    assert len(model.offset) == len(model.structure.ancestry) == 800
    mask = np.arange(800) % 3 > 0
    expected = NullModel.from_study(
        signal_study.subset(mask), adjustments["covariates"][mask].values
    )
    np.testing.assert_allclose(model.subset(mask).coefficients, expected.coefficients)
    assert not np.allclose(model.coefficients, expected.coefficients)
    assert len(model.subset(mask).structure.ancestry) == mask.sum()


def test_structure_is_not_sent_to_workers(signal_study):
    model = NullModel.from_study(signal_study)
    pickle_size = len(pickle.dumps(model))
    assert len(model.structure.ancestry) == 800
    assert len(pickle.dumps(model)) == pickle_size
    assert_frame_equal(
        pickle.loads(pickle.dumps(model)).structure.ancestry, model.structure.ancestry
    )
