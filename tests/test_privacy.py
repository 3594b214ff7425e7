"""report.html, run.json and model.json describe no individual."""

import base64
import json
import re

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import snpcore
from snpcore import SnpcoreError

SAMPLE_COUNT = 300
IDS = [f"Zq{number}x" for number in range(SAMPLE_COUNT)]
AGES = [round(30 + number / 7.0001, 5) for number in range(SAMPLE_COUNT)]


@pytest.fixture(scope="module")
def study():
    simulated_study = snpcore.simulate(150, 150, 200, causal=2, heritability=0.8, min_frequency=0.1)
    samples = pd.DataFrame({"fid": [f"Zq{number}f" for number in range(SAMPLE_COUNT)], "iid": IDS})
    calls = simulated_study.to_numpy()
    return snpcore.Study.from_arrays(
        calls, simulated_study.status, samples=samples, snps=simulated_study.snps
    )


def read_shared_files(directory):
    """Return the text of the three files, including the report's decoded images."""
    text = "".join(
        (directory / name).read_text() for name in ("report.html", "run.json", "model.json")
    )
    images = [
        base64.b64decode(base64_text).decode()
        for base64_text in re.findall(r'base64,([^"]+)"', text)
    ]
    assert images
    return re.sub(r'base64,[^"]+"', "", text + "".join(images))


def test_shared_files_contain_no_sample_ids_or_values(study, tmp_path, caplog):
    bed = snpcore.write_plink(study, tmp_path / "s")
    table = pd.DataFrame({"IID": IDS, "status": study.status, "age": AGES, "dose": 0.0})
    table = table.assign(site=["north", "south"] * 149 + ["Zq-note"] * 2, family=IDS)
    table.loc[9, "dose"], table.loc[5, ["site", "age"]] = 12345.678, ["Zq-dropped", np.nan]
    table[3:].to_csv(path := tmp_path / "t.csv", index=False)
    tables = {"pheno": path, "covariates": f"{path}:age,site,dose", "groups": f"{path}:family"}
    snpcore.run(bed, tmp_path / "r", folds=2, reproduce=True, **tables)
    assert "Zq0x" in caplog.text
    text = read_shared_files(tmp_path / "r")
    assert "has no row for 3 of 300 samples;" in text
    assert "Zq" not in text
    model = snpcore.load_model(tmp_path / "r" / "model.json")
    assert [(x.column, x.level) for x in model.covariates] == [
        ("age", None),
        ("site", "north"),
        ("site", "south"),
    ]
    assert model.predict(bed, covariates=path)["probability"].notna().all()


@pytest.mark.parametrize("container", [list, tuple, np.array, pd.Series])
def test_options_that_list_samples_or_their_values_are_not_recorded(study, tmp_path, container):
    bed = snpcore.write_plink(study.subset(np.arange(0, SAMPLE_COUNT, 3)), tmp_path / "s")
    ids, retained_rows = IDS[::3], slice(2, 90)
    options = {
        "pheno": np.where(study.status[::3], "Zq-ill", "Zq-well") == "Zq-ill",
        "keep": ids[:90],
        "remove": ids[:2],
        "covariates": AGES[::3][retained_rows],
        "strata": (["Zq-a", "Zq-b"] * 50)[retained_rows],
        "groups": ids[retained_rows],
    }
    snpcore.run(bed, tmp_path / "r", folds=2, **{k: container(v) for k, v in options.items()})
    text = read_shared_files(tmp_path / "r")
    assert "Zq" not in text
    assert not any(str(age) in text for age in AGES[3::3])
    recorded_options = json.loads((tmp_path / "r" / "run.json").read_text())["options"]
    assert all(recorded_options[name].endswith("in memory)") for name in options)


def test_status_may_not_be_list_of_ids(study, tmp_path):
    bed = snpcore.write_plink(study, tmp_path / "s")
    with pytest.raises(SnpcoreError, match="found the sample IDs"):
        snpcore.read(bed, pheno=study.samples, column="iid", case=IDS[:5], control=IDS[5:9])


def test_plots_suppress_cells_with_fewer_than_three_samples(tmp_path):
    rng = np.random.default_rng(0)
    calls = rng.binomial(1, 0.5, (SAMPLE_COUNT, 2))
    calls[0], calls[1:3] = [2, 2], [2, 0]
    study = snpcore.Study.from_arrays(
        calls, calls.sum(axis=1) + rng.normal(0, 0.7, SAMPLE_COUNT) > 1
    )
    snpcore.run(study, tmp_path, folds=2)
    text = read_shared_files(tmp_path)
    assert "Share of cases" in text
    assert min(map(int, re.findall(r">of (\d+)<", text))) >= 3
    assert not re.search(r"snp\d +[AB]/[AB]", text)


@pytest.mark.parametrize("method", ["nbc", "bayes", "published"])
def test_rare_level_is_scored_as_average_and_shifts_no_other_score(study, method, monkeypatch):
    sites = np.array(["a", "b", "c"] * 100, object)
    sites[0] = "rare"
    covariates = pd.DataFrame({"site": sites})
    model = snpcore.fit(study, method, covariates=covariates, groups=None)
    monkeypatch.setattr("snpcore.regression.design_matrix.MIN_GROUP_SIZE", 0)
    full_model = snpcore.fit(study, method, covariates=covariates, groups=None)
    actual, expected = (
        x.predict(study, covariates=covariates)["log_odds"] for x in (model, full_model)
    )
    assert_allclose(actual[1:], expected[1:], atol=1e-6)
    assert actual[0] == pytest.approx(model.predict(study, snps_only=True)["log_odds"][0])
    assert sum(term.mean for term in model.covariates) == pytest.approx(1)
    assert sum(term.mean * term.coefficient for term in model.covariates) == pytest.approx(0)
    for labels in ["A", *sites[1:]], ["1", "2"] * 150:
        with pytest.raises(SnpcoreError, match="expected one of 'a', 'b', 'c'"):
            model.predict(study, covariates=pd.DataFrame({"site": labels}))
