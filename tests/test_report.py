"""The output directory of `snpcore run` and its HTML report."""

import base64
import json
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import snpcore
from snpcore import SnpcoreError
from snpcore.report import directory, page

SCRIPT_ID, FORMULA_ID = "<script>alert(1)</script>", "=1+1"


class ReportParser(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.urls, self.images, self.text = set(), [], {}, ""
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.add(tag)
        self.urls += [attributes[name] for name in ("src", "href") if name in attributes]
        if tag == "img":
            svg = base64.b64decode(attributes["src"].split(",")[1])
            self.images[attributes["alt"]] = ElementTree.fromstring(svg)

    def handle_data(self, text):
        self.text += text


@pytest.fixture(scope="module")
def cohort_prefix(tmp_path_factory):
    """PLINK files whose causal SNPs and two samples have HTML or a formula as their ID."""
    study = snpcore.simulate(200, 200, 300, causal=2, heritability=0.7, ld=0, seed=1)
    id_mapping = dict(zip(study.effects["id1"], [SCRIPT_ID, FORMULA_ID], strict=True))
    renamed_study = snpcore.Study.from_arrays(
        study.to_numpy(),
        study.status,
        samples=study.samples["iid"].replace({"sample1": SCRIPT_ID, "sample2": FORMULA_ID}),
        snps=study.snps.replace({"id": id_mapping}),
    )
    prefix = tmp_path_factory.mktemp("cohort") / "<b>cohort"
    snpcore.write_plink(renamed_study, prefix)
    return prefix


@pytest.fixture(scope="module")
def output_directory(cohort_prefix, run_cli):
    output_directory = cohort_prefix.parent / "new" / "results"
    extra_options = "--repeats", 2, "--permutations", 2, "--reproduce"
    output = run_cli(
        "run", cohort_prefix, "--out", output_directory, "--folds", 2, "--seed", 7, *extra_options
    )
    assert "Signal:" in output
    return output_directory


@pytest.fixture(scope="module")
def report(output_directory):
    return ReportParser(output_directory / "report.html")


@pytest.fixture(scope="module")
def null_analysis():
    return snpcore.run(snpcore.simulate(40, 40, 50), folds=2)


def test_output_directory_contains_files_listed_in_report(output_directory, report):
    assert {path.name for path in output_directory.iterdir()} == set(directory.RESULT_FILES)
    assert all(name in report.text for name in directory.RESULT_FILES)


def test_run_json_options_reproduce_run(output_directory, cohort_prefix):
    record = json.loads((output_directory / "run.json").read_text())
    assert record["versions"]["snpcore"] == snpcore.__version__
    assert record["options"]["seed"] == 7
    rerun_analysis = snpcore.run(**record["options"] | {"out": None, "reproduce": False})
    assert rerun_analysis.verdict.figures == record["verdict"]["figures"]
    saved_model = snpcore.load_model(output_directory / "model.json")
    pd.testing.assert_frame_equal(
        saved_model.predict(cohort_prefix), rerun_analysis.model.predict(cohort_prefix)
    )


def test_report_starts_with_verdict_and_has_no_external_resources(output_directory, report):
    headline = json.loads((output_directory / "run.json").read_text())["verdict"]["headline"]
    assert report.text.index(headline) < report.text.index("Held-out measure")
    assert "not a diagnostic device" in report.text
    assert all(url.startswith(("data:", "#")) for url in report.urls)
    assert "url(" not in report.text
    assert len(report.images) == 15


def test_ids_are_escaped_in_html_and_svg(report):
    assert "script" not in report.tags
    assert all(text in report.text for text in (SCRIPT_ID, FORMULA_ID, "<b>cohort"))
    words = list(report.images["Stability"].itertext())
    assert FORMULA_ID in words
    assert any(word.startswith("<script>") for word in words)


def test_formula_ids_are_escaped_in_tables(output_directory):
    for name in "scan", "loci", "validation", "qc.samples", "probsnp.models", "components":
        cells = (output_directory / f"{name}.tsv").read_text().split()
        assert f"'{FORMULA_ID}" in cells
        assert FORMULA_ID not in cells


def test_existing_results_are_rejected_before_reading_input(output_directory, run_cli):
    original_bytes = (output_directory / "report.html").read_bytes()
    assert "--overwrite" in run_cli(
        "run", "no such study", "--out", output_directory, should_fail=True
    )
    assert "expected a directory" in run_cli(
        "run", "none", "--out", output_directory / "run.json" / "a", should_fail=True
    )
    assert (output_directory / "report.html").read_bytes() == original_bytes


def test_overwrite_is_atomic_and_preserves_other_files(null_analysis, tmp_path, monkeypatch):
    for name in "model.json", "notes.txt":
        (tmp_path / name).write_text("earlier")
    with pytest.raises(SnpcoreError, match=r"'model\.json'"):
        null_analysis.save(tmp_path)

    def raise_interrupt(*arguments):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(page, "render_report", raise_interrupt)
        with pytest.raises(KeyboardInterrupt):
            null_analysis.save(tmp_path, overwrite=True)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"] * 2

    null_analysis.save(tmp_path, overwrite=True)
    assert "No signal found" in ReportParser(tmp_path / "report.html").text
    assert snpcore.load_model(tmp_path / "model.json").n_training == 80
    assert (tmp_path / "notes.txt").read_text() == "earlier"


def test_single_snp_study_produces_report(tmp_path):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (300, 1))
    study = snpcore.Study.from_arrays(
        calls, calls[:, 0] + rng.normal(size=300) > 1, snps=["遺伝子"]
    )
    snpcore.run(study, tmp_path, folds=2)
    report_text = ReportParser(tmp_path / "report.html").text
    assert "1 locus is significant after correction for 1 SNP: 遺伝子" in report_text


def test_report_truncates_long_alleles_and_labels_snps_without_id(tmp_path):
    rng = np.random.default_rng(0)
    calls = rng.binomial(2, 0.4, (400, 2))
    snps = pd.DataFrame({"chrom": ["1", "2"], "pos": 5, "id": [".", "W" * 300], "a1": "G" * 300})
    status = calls @ [1.5, 1] + rng.normal(size=400) > 2
    analysis = snpcore.run(snpcore.Study.from_arrays(calls, status, snps=snps), tmp_path, folds=2)
    assert "The strongest is 1:5 " in analysis.verdict.findings["Loci"]
    assert max(map(len, ReportParser(tmp_path / "report.html").text.split())) < 200


def test_demo_detects_signal_and_preserves_existing_output(run_cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo" / "report.html").write_text("earlier")
    run_cli("demo")
    assert "Signal: the SNPs predict" in ReportParser(tmp_path / "demo-2" / "report.html").text
    assert (tmp_path / "demo" / "report.html").read_text() == "earlier"


def test_help_does_not_import_numeric_libraries():
    command = [sys.executable, "-X", "importtime", "-m", "snpcore", "--help"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "demo" in process.stdout
    assert not {"numpy", "pandas", "matplotlib", "snpcore._core"} & set(process.stderr.split())
