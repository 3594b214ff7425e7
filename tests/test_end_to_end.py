"""End-to-end tests of the commands, from PLINK files to a validated model, and their errors."""

import numpy as np
import pandas as pd
import pytest

import snpcore
from populations import create_study

COMMANDS = ["scan", "fit", "validate", "reproduce"]


def test_commands_match_python_api_end_to_end(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    size_options = "--n-cases", 300, "--n-controls", 400, "--n-snps", 900
    run_cli("simulate", "--out", "study", *size_options, "--causal", 2)
    study, effects = snpcore.read("study"), pd.read_table("study.effects.tsv")
    assert (study.n_cases, study.n_controls, study.n_snps) == (300, 400, 900)
    top_snp = effects["id1"][effects["variance"].idxmax()]

    assert "lambda" in run_cli("scan", "study", "--out", "scan.tsv")
    table, expected = pd.read_table("scan.tsv"), snpcore.scan(study)
    assert table.columns.tolist() == expected.columns.tolist()
    np.testing.assert_allclose(table["p_trend"], expected["p_trend"], rtol=1e-5)
    assert table["id"][table["p_trend"].idxmin()] == top_snp

    run_cli("fit", "study.bed", "--out", "model.json", "--inner-folds", 5, "--seed", 3)
    run_cli("predict", "model.json", "study", "--out", "risk.tsv")
    model = snpcore.fit(study, inner_folds=5, seed=3)
    assert top_snp in model.snps["id"].tolist()
    np.testing.assert_allclose(
        pd.read_table("risk.tsv")["probability"], model.predict(study)["probability"]
    )

    output = run_cli("validate", "study", "--folds", 3, "--out", "held_out.tsv")
    assert repr(snpcore.validate(study, folds=3)) in output
    assert len(pd.read_table("held_out.tsv")) == 700
    output = run_cli("reproduce", "study", "--folds", 3, "--repeats", 2, "--out", "paper")
    assert "Apparent accuracy" in output
    assert "Nested accuracy" in output
    assert len(pd.read_table("paper.ablations.tsv")) == 2


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize("fault", ["truncated", "one class"])
def test_invalid_input_is_reported_and_writes_no_output(
    run_cli, signal_study, tmp_path, command, fault
):
    study = signal_study.with_status(np.ones(800)) if fault == "one class" else signal_study
    snpcore.write_plink(study, tmp_path / "study")
    if fault == "truncated":
        (tmp_path / "study.bed").write_bytes((tmp_path / "study.bed").read_bytes()[:-7])
    output = run_cli(command, tmp_path / "study", "--out", tmp_path / "out", should_fail=True)
    assert ("299,996" if fault == "truncated" else "0 controls") in output
    assert sorted(path.suffix for path in tmp_path.iterdir()) == [".bed", ".bim", ".fam"]


@pytest.mark.parametrize("method", ["nbc", "published", "bayes"])
@pytest.mark.parametrize("call", [0, -1])
def test_model_without_selected_snps_gives_base_rate(method, call, tmp_path, caplog):
    study = create_study(np.full((200, 30), call), np.arange(200) < 50)
    snpcore.fit(study, method).save(tmp_path / "model.json")
    model = snpcore.load_model(tmp_path / "model.json")
    assert model.snps.empty
    assert model.details["note"] in caplog.text
    np.testing.assert_allclose(model.predict(study)["probability"], 0.25, atol=0.003)
    assert snpcore.validate(study, method, folds=3).auc == 0.5


@pytest.mark.parametrize(
    "options",
    [{"method": "lasso"}, {"alpha": 2}, {"max_k": -1}, {"threads": 0}, {"seed": -1}, {"k": 3}],
)
def test_invalid_option_is_named_in_error(signal_study, options):
    with pytest.raises(snpcore.SnpcoreError, match=next(iter(options))):
        snpcore.fit(signal_study, **options)
