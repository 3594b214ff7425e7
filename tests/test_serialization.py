"""Saving and loading of valid and corrupt model files."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import snpcore
from populations import create_study
from snpcore import SnpcoreError

MODELS_DIRECTORY = Path(__file__).parent / "saved_models"


@pytest.mark.parametrize("method", ["nbc", "published", "bayes"])
def test_model_round_trips_through_file(signal_study, tmp_path, method):
    covariates = signal_study.samples[["fid", "iid"]].assign(
        age=np.arange(800) % 47, site=list("ab") * 400
    )
    model = snpcore.fit(signal_study, method, covariates=covariates)
    model.save(tmp_path / "model.json")
    loaded_model = snpcore.load_model(tmp_path / "model.json")
    pd.testing.assert_frame_equal(loaded_model.snps, model.snps, check_exact=True)
    scores = [
        candidate.predict(signal_study, covariates=covariates)
        for candidate in (model, loaded_model)
    ]
    pd.testing.assert_frame_equal(*scores, check_exact=True)
    assert loaded_model.details == model.details
    assert "sample1" not in (tmp_path / "model.json").read_text()


def test_reloaded_mouse_model_predicts_identically(mouse_study, tmp_path):
    model = snpcore.fit(mouse_study)
    model.save(tmp_path / "model.json")
    loaded_model = snpcore.load_model(tmp_path / "model.json")
    assert len(loaded_model.snps) > 0
    pd.testing.assert_frame_equal(
        loaded_model.predict(mouse_study), model.predict(mouse_study), check_exact=True
    )


@pytest.mark.parametrize(
    "path", sorted(MODELS_DIRECTORY.glob("*.json")), ids=lambda path: path.stem
)
def test_every_format_version_loads_without_loss(path, tmp_path):
    model, document = snpcore.load_model(path), json.loads(path.read_text())
    model.save(tmp_path / "again.json")
    saved_document = json.loads((tmp_path / "again.json").read_text())
    assert saved_document | {"written_by": ""} == document | {"written_by": ""}
    columns, snps = document["experts"][0]["snps"], model.all_snps.drop_duplicates()
    heterozygous_study = create_study(np.ones((1, len(snps))), snps=snps)
    expected = document["experts"][0]["intercept"] + sum(columns["weight_1"])
    actual = model.predict(heterozygous_study, snps_only=True)["log_odds"][0]
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("corrupt_text", "message"),
    [
        (lambda text: text[:200], "found invalid JSON"),
        (lambda text: "", "found invalid JSON"),
        (lambda text: "[" * 100_000, "found invalid JSON"),
        (lambda text: "[1]", "expected a snpcore model"),
        (lambda text: text.replace('"version": 1', '"version": 99'), "found 99; upgrade"),
        (lambda text: text.replace('"weight_1"', '"other"'), "the field 'weight_1'"),
        (lambda text: text.replace('"weight_0": [', '"weight_0": [0, '), "weight_0: expected"),
        (lambda text: text.replace('"intercept":', '"intercept": NaN, "was":'), "intercept"),
        (
            lambda text: text.replace('"details": {', '"details": {"z": [NaN], '),
            "found invalid JSON",
        ),
        (
            lambda text: text.replace('"details": {', '"details": {"z": 1e999, '),
            "found invalid JSON",
        ),
        (lambda text: text.replace('"id": ["', '"id": ["\\ud800'), "found invalid JSON"),
    ],
)
def test_corrupt_file_is_named_in_error(tmp_path, corrupt_text, message):
    (tmp_path / "bad.json").write_text(corrupt_text((MODELS_DIRECTORY / "v1_nbc.json").read_text()))
    with pytest.raises(SnpcoreError, match=f"bad.json: .*{message}"):
        snpcore.load_model(tmp_path / "bad.json")


@settings(max_examples=150)
@given(st.data())
def test_any_changed_value_is_rejected_or_still_scores(tmp_path_factory, data):
    document = json.loads((MODELS_DIRECTORY / "v1_published.json").read_text())
    parent, key = document, data.draw(st.sampled_from([*document, *["experts"] * 20]))
    while isinstance(child := parent[key], list | dict) and child and data.draw(st.integers(0, 9)):
        keys = list(child) if isinstance(child, dict) else range(len(child))
        parent, key = child, data.draw(st.sampled_from(keys))
    parent[key] = data.draw(st.sampled_from([None, "", -1, 10**30, 1e308, [], {}, True, 0.5]))
    path = tmp_path_factory.getbasetemp() / "changed.json"
    path.write_text(json.dumps(document))
    snps = snpcore.load_model(MODELS_DIRECTORY / "v1_published.json").all_snps.drop_duplicates()
    try:
        risks = snpcore.load_model(path).predict(create_study(np.ones((1, len(snps))), snps=snps))
    except SnpcoreError:
        return
    assert 0 <= risks["probability"][0] <= 1


def test_failed_save_preserves_existing_file(tmp_path, monkeypatch):
    model, path = snpcore.load_model(MODELS_DIRECTORY / "v1_nbc.json"), tmp_path / "model.json"
    path.write_text("earlier")

    def raise_disk_full(self, text, **options):
        self.write_bytes(text[:50].encode())
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", raise_disk_full)
    with pytest.raises(SnpcoreError, match=r"model\.json: No space"):
        model.save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_released_model_with_extreme_covariate_loads(tmp_path):
    document = json.loads((MODELS_DIRECTORY / "v1_nbc.json").read_text())
    document["covariates"] = [
        {"column": "age", "level": None, "mean": 5e121, "coefficient": 1e-122}
    ]
    (tmp_path / "model.json").write_text(json.dumps(document))
    assert snpcore.load_model(tmp_path / "model.json").covariates[0].mean == 5e121
