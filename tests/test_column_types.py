"""Covariates are numbers or categories as declared or as written, and labels stay text."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import snpcore
from snpcore import SnpcoreError
from snpcore.io.column_types import read_covariates, read_labels

SAMPLE_COUNT = 120


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("types") / "study"
    snpcore.simulate(60, 60, 30, causal=2, heritability=0.8, out=prefix)
    return prefix


@pytest.fixture(scope="module")
def study(prefix):
    return snpcore.read(prefix)


@pytest.fixture
def write_column(study, tmp_path):
    """Write a table whose column `x` repeats `cells`."""

    def write_cells(cells):
        table = pd.DataFrame(
            {"IID": study.samples["iid"], "x": np.resize(np.array(cells, object), SAMPLE_COUNT)}
        )
        table.to_csv(tmp_path / "x.tsv", sep="\t", index=False)
        return tmp_path / "x.tsv"

    return write_cells


@pytest.mark.parametrize("labels", ["1.1 1.10", "1 01", "1e3 1000", "1_3 13", "1,5 1.5", "7 7.0"])
@pytest.mark.parametrize("argument", ["groups", "strata"])
def test_labels_are_read_as_strings(study, write_column, labels, argument):
    codes = read_labels(study, write_column(labels.split()), argument)
    assert sorted(codes[:2]) == [0, 1]
    assert_array_equal(codes, np.resize(codes[:2], SAMPLE_COUNT))


def test_empty_column_of_groups_is_rejected(study, write_column):
    with pytest.raises(SnpcoreError, match="'x': expected labels"):
        snpcore.fit(study, groups=write_column([""]))


def test_numeric_labels_get_same_codes_from_file_and_from_array(study, write_column):
    expected = np.arange(SAMPLE_COUNT) % 12
    for source in write_column(expected), expected, expected.astype(float):
        assert_array_equal(read_labels(study, source, "groups"), expected)


@pytest.mark.parametrize(
    ("cells", "invalid_cell"),
    [
        *(
            ([*range(3), 1] * 5 + [word], word)
            for word in ("unknown", "<5", "#DIV/0!", "inf", "2 3")
        ),
        ([*range(10), *["not measured"] * 20], "not measured"),
        (["25%", "30%"], "25%"),
        (["2015-01-01", "2015-01-08"], "2015-01-01"),
        (["1/2/2015 10:00", "8/2/2015 10:00"], "1/2/2015 10:00"),
        (["01-Jan-2015", "08-Jan-2015"], "01-Jan-2015"),
        ([f"{number} kg" for number in range(50, 80)], "50 kg"),
        ([f"${number}" for number in range(50, 80)], "$50"),
        (["M", "F", "m"], "m"),
        (["North West", "east", "North  West"], "North  West"),
        (["south", "north", "south."], "south."),
    ],
)
def test_malformed_column_is_rejected_unless_declared_categorical(
    prefix, study, write_column, cells, invalid_cell
):
    table = write_column(cells)
    line_number = cells.index(invalid_cell) + 2
    message = f"column 'x', line {line_number}: .* found '{re.escape(invalid_cell)}'.*categorical"
    with pytest.raises(SnpcoreError, match=message):
        read_covariates(study, table)
    for declared_study, source in (
        (snpcore.read(prefix, categorical="x"), table),
        (study, pd.read_table(table, dtype={"x": "category"})),
    ):
        assert read_covariates(declared_study, source)["x"].nunique() == len(set(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1e-3", "\N{MINUS SIGN}2", "+.5", "NA", "-9.0"], [1e-3, -2, 0.5, np.nan, np.nan]),
        (["0,5", "12,25", "."], [0.5, 12.25, np.nan]),
        (["0.1234567890123456789", "7"], [0.1234567890123456789, 7]),
        (["01", "02", "10"], ["01", "02", "10"]),
        (["1", "2", "X"], ["1", "2", "X"]),
        (["40-49", "50-59", "60+"], ["40-49", "50-59", "60+"]),
        (["a\xa0b", "a b", "e\u0301", "\xe9"], ["a b", "a b", "\xe9", "\xe9"]),
        (["none", "statin"], ["none", "statin"]),
    ],
)
def test_each_column_type_is_inferred_and_logged(study, write_column, caplog, cells, expected):
    caplog.set_level("INFO", "snpcore")
    assert_array_equal(read_covariates(study, write_column(cells))["x"][: len(cells)], expected)
    kind = f"{len(set(expected))} categories" if isinstance(expected[0], str) else "numeric"
    assert f"column 'x': {kind}" in caplog.text


def test_minus_nine_is_missing_only_as_text(study, write_column, caplog):
    values = np.resize(np.arange(-12, 12), SAMPLE_COUNT)
    for source in pd.DataFrame({"x": values}), pl.DataFrame({"x": values}), values:
        assert_array_equal(read_covariates(study, source).iloc[:, 0], values)
    assert "-9 is read" not in caplog.text
    assert_array_equal(read_covariates(study, write_column(values))["x"].isna(), values == -9)
    assert "column 'x': -9 is read as missing" in caplog.text
    read_covariates(study, pd.DataFrame({"age": np.resize([40, 50, -9], SAMPLE_COUNT)}))
    assert "column 'age': -9 is read as a number" in caplog.text


def test_polars_table_is_matched_by_id_and_keeps_its_types(study):
    columns = {
        "iid": study.samples["iid"].tolist(),
        "age": [None, *range(1, SAMPLE_COUNT)],
        "batch": ["1", "2"] * 60,
    }
    table = pl.DataFrame(columns).with_columns(pl.col("batch").cast(pl.Categorical)).reverse()
    actual = read_covariates(study, table)
    assert_array_equal(actual["age"], [np.nan, *range(1, SAMPLE_COUNT)])
    assert actual["batch"].tolist() == columns["batch"]
    calls = {"iid": ["a", "b"], "rs1": [0, 2], "rs2": [1, None]}
    assert snpcore.read(pl.DataFrame(calls)).to_numpy().tolist() == [[0, 1], [2, -1]]


def test_dates_in_memory_are_rejected(study):
    with pytest.raises(SnpcoreError, match="without units or dates"):
        read_covariates(study, pd.DataFrame({"x": pd.date_range("2015", periods=2).repeat(60)}))


def test_covariate_missing_for_whole_class_is_named_in_error(study):
    for values, class_name in (
        (np.nan, "control or case"),
        (np.where(study.status, 40, np.nan), "control"),
    ):
        with pytest.raises(SnpcoreError, match=f"'onset': .* none for any {class_name}"):
            snpcore.scan(
                study, covariates=pd.DataFrame({"age": range(SAMPLE_COUNT), "onset": values})
            )


@pytest.mark.parametrize("scale", [1e-200, 1e120, np.inf])
def test_covariate_of_extreme_magnitude_is_rejected(study, scale):
    with pytest.raises(SnpcoreError, match="'age': expected finite numbers"):
        snpcore.scan(
            study, covariates=pd.DataFrame({"age": np.arange(1, SAMPLE_COUNT + 1) * scale})
        )


@pytest.mark.parametrize("scale", [1e-45, 1e45])
def test_model_with_extreme_covariate_scale_round_trips(study, tmp_path, scale):
    covariates = pd.DataFrame({"age": np.arange(SAMPLE_COUNT) * scale})
    model = snpcore.fit(study, covariates=covariates, groups=None)
    model.save(tmp_path / "m.json")
    actual = snpcore.load_model(tmp_path / "m.json").predict(study, covariates=covariates)
    assert actual["log_odds"].notna().all()
    assert actual.equals(model.predict(study, covariates=covariates))


@pytest.mark.parametrize("labels", ["01 02 X", "1 2 X", "1.10 1.1 X"])
def test_single_sample_covariates_use_model_column_types(study, write_column, labels):
    table = write_column(labels.split())
    model = snpcore.fit(study, covariates=table, groups=None)
    batch_scores = model.predict(study, covariates=table)["log_odds"]
    for index in range(3):
        single_scores = model.predict(study.subset([index]), covariates=table)["log_odds"]
        assert single_scores[0] == batch_scores[index]


def test_leading_zeros_among_many_numbers_are_rejected(prefix, study, write_column):
    for extra_cells in ["08"], ["08", "unknown"]:
        table = write_column([*range(30, 80), *extra_cells])
        with pytest.raises(SnpcoreError, match=r"line 52: .* leading zeros.* found '08'"):
            read_covariates(study, table)
    assert read_covariates(snpcore.read(prefix, categorical="x"), table)["x"].nunique() == 52


@pytest.mark.parametrize(
    "categorical_names", [["Batch", "site"], "batch,SITE", "batch,site,unused"]
)
def test_categorical_names_match_as_other_column_names_do(
    prefix, study, categorical_names, tmp_path
):
    codes = np.arange(SAMPLE_COUNT) % 5
    table = study.samples[["iid"]].assign(age=codes, batch=codes, site=codes, unused=codes)
    table.to_csv(tmp_path / "c.csv", index=False)
    source = f"{tmp_path}/c.csv:age,batch,site"
    covariates = read_covariates(snpcore.read(prefix, categorical=categorical_names), source)
    assert [dtype.kind for dtype in covariates.dtypes] == ["f", "O", "O"]
    with pytest.raises(SnpcoreError, match=r"categorical: .* column 'bacth', found none"):
        read_covariates(snpcore.read(prefix, categorical="bacth"), source)


def test_categorical_option_suggested_by_error_resolves_it(prefix, write_column):
    tables = {
        "strata": write_column(["M", "M", "m", "m"]),
        "covariates": np.arange(SAMPLE_COUNT) % 7,
    }
    with pytest.raises(SnpcoreError, match="categorical='strata'"):
        snpcore.scan(snpcore.read(prefix), **tables)
    assert len(snpcore.scan(snpcore.read(prefix, categorical="strata"), **tables)) == 30


def test_minus_sign_is_label_if_column_has_plus_sign(prefix, study, write_column):
    table = write_column(["+", "-", "NA"])
    assert read_covariates(study, table)["x"].value_counts().to_dict() == {"+": 40, "-": 40}
    assert_array_equal(read_labels(study, table, "strata")[:3], [0, 1, -1])
    assert_array_equal(snpcore.read(prefix, pheno=table, case="+").status[:3], [1, 0, -1])


@pytest.mark.parametrize("label", ["-", "?", "-9"])
def test_model_level_is_not_parsed_as_missing_code(study, write_column, label):
    labels = np.where((study.status == 1) ^ (np.arange(SAMPLE_COUNT) % 5 == 0), label, "other")
    table = study.samples[["iid"]].assign(x=pd.Categorical(labels))
    model = snpcore.fit(study, covariates=table)
    expected, actual = (model.predict(study, covariates=x) for x in (table, write_column(labels)))
    assert_array_equal(actual["log_odds"], expected["log_odds"])
