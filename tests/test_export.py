"""Exported weights reproduce the model's scores in external tools."""

import re
import shlex

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pgscatalog.core import ScoringFile

import snpcore
from genotype_files import (
    compute_log_odds,
    create_model,
    create_snp_table,
    draw_calls,
    format_fam_rows,
    swap_calls,
    write_bed,
)
from snpcore import SnpcoreError

CALLS, SNPS = draw_calls(60, 30, missing_rate=0), create_snp_table(30)
#: A SNP may occur twice in a model.
MODEL_INDICES = [*range(20), 3]
MODEL = create_model(SNPS.iloc[MODEL_INDICES])


def compute_plink_scores(run_tool, export, bed):
    command = shlex.split(export.command.replace("COHORT", str(bed.with_suffix(""))))
    run_tool(*command, "--out", bed.with_suffix(""))
    return pd.read_table(bed.with_suffix(".sscore"))["SCORE1_SUM"] + export.intercept


def test_plink2_reproduces_scores_for_either_allele_order(tmp_path, run_tool):
    export = snpcore.export(MODEL, tmp_path / "my weights.tsv", format="plink2")
    reordered_snps = SNPS.assign(a1=SNPS["a2"], a2=SNPS["a1"])
    for calls, snps in (CALLS, SNPS), (swap_calls(CALLS), reordered_snps):
        bed = write_bed(tmp_path / "c", calls, snps)
        # PLINK prints six digits.
        assert_allclose(
            compute_plink_scores(run_tool, export, bed), MODEL.predict(bed)["log_odds"], atol=1e-5
        )
    assert_allclose(pd.read_table(export.path)["INTERCEPT"], export.intercept)


@pytest.mark.parametrize("method", ["nbc", "bayes"])
def test_plink2_reproduces_fitted_model(tmp_path, run_tool, signal_study, method):
    model = snpcore.fit(signal_study, method=method)
    bed = write_bed(tmp_path / "c", np.maximum(signal_study.to_numpy()[:50], 0), signal_study.snps)
    export = snpcore.export(model, tmp_path / "w.tsv", format="plink2")
    assert_allclose(
        compute_plink_scores(run_tool, export, bed), model.predict(bed)["log_odds"], atol=1e-4
    )


def test_mouse_model_exports_despite_irregular_bim(tmp_path, mouse_study):
    model = snpcore.fit(mouse_study, method="bayes", groups=None)
    assert 0 < snpcore.export(model, tmp_path / "w.txt").n_snps <= len(model.snps)


def compute_catalog_scores(path, calls):
    """Score `calls` at `SNPS` on the rows that pgscatalog-core parses and normalizes."""
    scoring_file, scores = ScoringFile(path), np.zeros(len(calls))
    for variant in scoring_file.normalise():
        index = SNPS["id"].tolist().index(variant.rsID)
        alleles = str(variant.effect_allele), str(variant.other_allele)
        actual = variant.chr_name, variant.chr_position, variant.rsID, *alleles
        assert actual == tuple(SNPS.iloc[index])
        copies = calls[:, index]
        dosages = {"additive": copies, "dominant": copies >= 1, "recessive": copies == 2}
        scores += float(variant.effect_weight) * dosages[str(variant.effect_type)]
    return scores


@pytest.mark.parametrize("name", ["m.txt.gz", "a=b c.txt"])
def test_pgs_catalog_reads_three_weights_exactly(tmp_path, run_cli, name):
    MODEL.save(tmp_path / "m.json")
    output = run_cli("export", tmp_path / "m.json", "--out", tmp_path / name)
    intercept = float(re.search(r"the sum of the weights \+ \((.*)\)", output)[1])
    scores = compute_catalog_scores(tmp_path / name, CALLS) + intercept
    assert_allclose(scores, compute_log_odds(MODEL, CALLS[:, MODEL_INDICES]), atol=1e-12)


def test_additive_weights_are_least_squares_fit_and_marked_approximate(tmp_path):
    # Ten samples with the model's genotype frequencies.
    calls = np.repeat([0, 1, 2], [3, 4, 3])[:, None].repeat(30, axis=1)
    model = create_model(SNPS[:1])
    export = snpcore.export(model, tmp_path / "m.txt", format="pgs-additive")
    exact_log_odds = compute_log_odds(model, calls[:, :1])
    expected = np.polyval(np.polyfit(calls[:, 0], exact_log_odds, 1), calls[:, 0])
    assert_allclose(compute_catalog_scores(export.path, calls) + export.intercept, expected)
    assert f"approximate, with {expected.var() / exact_log_odds.var():.0%}" in repr(export)


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        *((name, "GRCh37") for name in ("b37", "hg19", "grch37", "GRCh37.p13", 37)),
        *((name, "GRCh38") for name in ("hg38", "GRCh38", "b38")),
        ("hg18", "NCBI36"),
        ("NR", "None"),
    ],
)
def test_pgs_catalog_accepts_every_genome_build(tmp_path, build, expected):
    export = snpcore.export(MODEL, tmp_path / "m.txt", genome_build=build)
    assert str(ScoringFile(export.path).genome_build) == expected


@pytest.mark.parametrize(
    ("chromosomes", "options", "expected"),
    [
        ("1 23 25", {"autosomes": 29}, "1 23 25"),
        ("24 26 29", {}, "24 26 29"),
        ("chr1 23 0M", {"sex_chromosomes": True}, "1 X MT"),
        ("NC_000002.12 19 20", {"autosomes": 19, "sex_chromosomes": True}, "2 19 X"),
    ],
)
def test_exported_chromosome_names_follow_species(
    tmp_path, run_tool, chromosomes, options, expected
):
    calls = draw_calls(400, 3, missing_rate=0)
    snps = create_snp_table(3).assign(chrom=chromosomes.split())
    scores = (calls / calls.std(axis=0)).sum(axis=1)
    bed = write_bed(tmp_path / "c", calls, snps, format_fam_rows(1 + (scores > np.median(scores))))
    snpcore.fit(snpcore.read(bed, **options), "bayes", groups=None).save(tmp_path / "m.json")
    model = snpcore.load_model(tmp_path / "m.json")
    table = pd.read_table(snpcore.export(model, tmp_path / "m.txt").path, comment="#", dtype=str)
    assert table.groupby("rsID")["chr_name"].first().tolist() == expected.split()
    if "X" in expected:
        with pytest.raises(SnpcoreError, match="on X, Y or MT"):
            snpcore.export(model, tmp_path / "w.tsv", format="plink2")
    else:
        export = snpcore.export(model, tmp_path / "w.tsv", format="plink2")
        assert_allclose(
            compute_plink_scores(run_tool, export, bed), model.predict(bed)["log_odds"], atol=1e-4
        )


def test_plink2_reproduces_scores_with_missing_calls_and_absent_snps(
    tmp_path, run_tool, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    export = snpcore.export(MODEL, "w.tsv", format="plink2")
    bed = write_bed("c", draw_calls(60, 30, missing_rate=0.1)[:, 1:], SNPS[1:])
    for command in export.command, export.missing_command:
        assert command in repr(export)
        run_tool(*shlex.split(command.replace("COHORT", "c")))
    score_sums = sum(pd.read_table(f"{name}.sscore")["SCORE1_SUM"] for name in ("plink2", "called"))
    expected = MODEL.predict(bed)["log_odds"]
    assert_allclose(score_sums + export.missing_intercept, expected, atol=1e-4)


def test_published_model_exports_each_expert_separately(tmp_path, signal_study, caplog):
    model = snpcore.fit(signal_study.subset(snps=np.arange(200)), method="published")
    for number, expert in enumerate(model.experts, 1):
        export = snpcore.export(model, tmp_path / "w.txt", expert=number)
        # A SNP whose weight depends only on missingness is not exported.
        informative_ids = expert.snps["id"][np.ptp(expert.weights[:, :3], axis=1) > 0]
        exported_ids = pd.read_table(export.path, comment="#")["rsID"][::2]
        assert exported_ids.tolist() == informative_ids.tolist()
    assert "expert 2 of 2, without the remedy" in caplog.text


@pytest.mark.parametrize(
    ("snps", "options", "message"),
    [
        (SNPS.assign(id="."), {"format": "plink2"}, "distinct one-word ID"),
        (SNPS.assign(a2="0"), {}, "two named alleles"),
        (SNPS, {"genome_build": "mm10"}, "genome_build: expected .*GRCh38"),
        (SNPS.assign(id=".", pos=0), {}, "an ID or a position"),
        (SNPS[:0], {}, "base rate"),
        (SNPS, {"expert": 2}, "expert: expected an integer from 1 to 1"),
        (SNPS, {"format": "csv"}, "'pgs', 'plink2'"),
    ],
)
def test_unscorable_model_or_invalid_option_is_rejected(tmp_path, snps, options, message):
    with pytest.raises(SnpcoreError, match=message):
        snpcore.export(create_model(snps), tmp_path / "w.txt", **options)
    assert not list(tmp_path.iterdir())
