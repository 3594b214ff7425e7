"""Imputed dosages in scans, scores, QC and conversions."""

import gzip
import pickle

import numpy as np
import pandas as pd
import pytest
from bgen import BgenWriter
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit

import snpcore
from genotype_files import create_model, create_snp_table, write_bed, write_vcf
from populations import draw_populations
from regression_oracles import fit_logistic
from snpcore import SnpcoreError
from snpcore.prediction.scoring import WEIGHT_COLUMNS

N_SAMPLES, N_SNPS = 1001, 120
FILE_NAMES = ["s.bgen", "s.pgen", "ds.vcf.gz", "gp.vcf", "s.bcf"]
#: The separation of the two alleles' signals at which a SNP of frequency 0.3 has an r² near 0.8.
SEPARATION = 3.1


def impute_calls(rng, calls, frequencies, separation=SEPARATION):
    """Return posterior probabilities of 0, 1 and 2 copies, from a noisy signal of each allele."""
    signals = separation * (np.array([calls > 0, calls > 1]) - 0.5) + rng.normal(
        size=(2, *calls.shape)
    )
    first, second = expit(logit(frequencies) + separation * signals)
    return np.stack(
        [(1 - first) * (1 - second), first + second - 2 * first * second, first * second], -1
    )


def write_bgen(path, probabilities, status, snps=None):
    n_samples, n_snps, _ = probabilities.shape
    snps = create_snp_table(n_snps) if snps is None else snps
    with BgenWriter(path, n_samples, [f"s{i}" for i in range(n_samples)]) as writer:
        for x, values in zip(snps.itertuples(), probabilities.transpose(1, 0, 2), strict=True):
            writer.add_variant(
                "", x.id, x.chrom, x.pos, [x.a1, x.a2], values[:, ::-1].copy(), bit_depth=16
            )
    lines = (f"0 s{index} 0 {value}\n" for index, value in enumerate(status))
    path.with_suffix(".sample").write_text("ID_1 ID_2 missing status\n0 0 0 B\n" + "".join(lines))
    return path


class ImputedStudy:
    """The first 10 SNPs are poorly imputed, the last 10 are certain, and SNP 50 is causal."""

    def __init__(self, directory, run_tool):
        rng, self.directory = np.random.default_rng(0), directory
        frequencies = rng.uniform(0.15, 0.85, N_SNPS)
        self.calls = rng.binomial(2, frequencies, (N_SAMPLES, N_SNPS))
        separations = np.repeat([0.7, 3.6, 40], [10, N_SNPS - 20, 10])
        self.probabilities = impute_calls(rng, self.calls, frequencies, separations).round(4)
        self.probabilities[rng.random(self.calls.shape) < 0.01] = np.nan
        self.probabilities /= self.probabilities.sum(axis=2, keepdims=True)
        self.dosages, self.snps = self.probabilities @ [0, 1, 2], create_snp_table(N_SNPS)
        self.covariates = rng.normal(size=(N_SAMPLES, 2))
        log_odds = 0.6 * (self.calls[:, 50] - 1) + self.covariates @ [0.5, -0.3]
        self.status = (rng.random(N_SAMPLES) < expit(log_odds)).astype(int)
        write_bgen(directory / "s.bgen", self.probabilities, self.status)
        self.write_vcf("gp.vcf", "GP", lambda p: "{:.5f},{:.5f},{:.5f}".format(*p))
        vcf = self.write_vcf("ds.vcf", "DS", lambda p: f"{p[1] + 2 * p[2]:.5f}")
        (directory / "ds.vcf.gz").write_bytes(gzip.compress(vcf.read_bytes(), 1))
        run_tool("bcftools", "view", directory / "gp.vcf", "-Ob", "-o", directory / "s.bcf")
        run_tool("plink2", "--vcf", vcf, "dosage=DS", "--make-pgen", "--out", directory / "s")

    def write_vcf(self, name, key, format_cell):
        rows = zip(
            self.snps.itertuples(), self.probabilities.transpose(1, 0, 2).tolist(), strict=True
        )
        records = (
            f"{x.chrom} {x.pos} {x.id} {x.a2} {x.a1} {key} "
            + " ".join(format_cell(p) if p[0] >= 0 else "." for p in row)
            for x, row in rows
        )
        return write_vcf(self.directory / name, *records)

    def read(self, name, **options):
        return snpcore.read(self.directory / name, **options).with_status(self.status)


@pytest.fixture(scope="module")
def imputed(tmp_path_factory, run_tool):
    return ImputedStudy(tmp_path_factory.mktemp("dosages"), run_tool)


def compute_score_chi2(status, covariates, columns):
    """Return the score test of `columns`, refitting the covariates on the called samples."""
    is_called = ~np.isnan(columns[:, 0])
    design = np.c_[np.ones(len(status)), covariates][is_called]
    risks = expit(design @ fit_logistic(design, status[is_called])[0])
    columns, weights = columns[is_called], risks * (1 - risks)
    columns = columns - design @ np.linalg.solve(
        design.T * weights @ design, design.T * weights @ columns
    )
    scores = columns.T @ (status[is_called] - risks)
    return scores @ np.linalg.solve(columns.T * weights @ columns, scores)


def test_scan_matches_score_test_and_logistic_regression(imputed, iter_cpu_levels):
    study, status, covariates = imputed.read("s.bgen"), imputed.status, imputed.covariates
    trend_chi2, genotypic_chi2, effects = [], [], []
    for dosages, probabilities in zip(
        imputed.dosages.T, imputed.probabilities.transpose(1, 0, 2), strict=True
    ):
        trend_chi2.append(compute_score_chi2(status, covariates, dosages[:, None]))
        genotypic_chi2.append(compute_score_chi2(status, covariates, probabilities[:, 1:]))
        design, is_called = np.c_[np.ones(N_SAMPLES), covariates, dosages], ~np.isnan(dosages)
        coefficients, covariance, _ = fit_logistic(design[is_called], status[is_called])
        effects.append([coefficients[-1], np.sqrt(covariance[-1, -1])])
    effects, errors = np.transpose(effects)
    for _ in iter_cpu_levels():
        table = snpcore.scan(study, covariates=covariates, structure="none")
        assert_allclose(table["chi2_trend"], trend_chi2, rtol=0.01, atol=0.02)
        assert_allclose(table["chi2_genotypic"], genotypic_chi2, rtol=0.01, atol=0.02)
        assert (np.abs(table["log_odds_ratio"] - effects) < 0.1 * errors).all()
        assert_allclose(table["a1_frequency"], np.nanmean(imputed.dosages, axis=0) / 2, atol=1e-5)
        assert_array_equal(table["called"], np.isfinite(imputed.dosages).sum(axis=0))


@pytest.mark.parametrize("name", FILE_NAMES)
def test_every_format_gives_same_dosages_tests_and_quality(imputed, name):
    study = imputed.read(name)
    assert "with dosages" in repr(study)
    assert_allclose(study.to_dosages(), imputed.dosages, atol=1e-4)
    order = np.random.default_rng(0).permutation(N_SNPS)
    table = snpcore.scan(study.subset(snps=order), threads=2).set_axis(order).sort_index()
    expected = [
        compute_score_chi2(imputed.status, np.empty((N_SAMPLES, 0)), x[:, None])
        for x in imputed.dosages.T
    ]
    assert_allclose(table["chi2_trend"], expected, rtol=0.01, atol=0.02)
    assert_allclose(
        table["chi2_trend"], snpcore.scan(imputed.read("s.bgen"))["chi2_trend"], atol=1e-3
    )
    pd.testing.assert_frame_equal(
        snpcore.scan(study, threads=1), table, check_index_type=False, check_exact=True
    )
    true_r2 = pd.DataFrame(imputed.dosages).corrwith(pd.DataFrame(imputed.calls)) ** 2
    assert np.abs(table["info"] - true_r2).mean() < 0.03
    assert (table["info"][-10:] == 1).all()


def test_scan_and_scores_agree_with_plink(imputed, run_tool, tmp_path):
    study, output = imputed.read("s.pgen"), tmp_path / "out"
    table = pd.DataFrame(imputed.covariates, columns=["c1", "c2"])
    table.insert(0, "#IID", study.samples["iid"])
    table.assign(y=imputed.status + 1).to_csv(path := tmp_path / "table.tsv", sep="\t", index=False)
    options = "--pfile", imputed.directory / "s", "--out", output
    inputs = "--pheno", path, "--pheno-name", "y", "--covar", path, "--covar-name", "c1", "c2"
    run_tool("plink2", *options, *inputs, "--glm", "hide-covar", "omit-ref")
    expected = pd.read_table(f"{output}.y.glm.logistic.hybrid")["Z_STAT"]
    table = snpcore.scan(study, covariates=imputed.covariates)
    assert (np.sign(table["log_odds_ratio"]) * np.sqrt(table["chi2_trend"])).corr(expected) > 0.999

    model = create_model(imputed.snps)
    slopes, means = model.snps["weight_0"].to_numpy(), np.nanmean(imputed.dosages, axis=0)
    model.snps[WEIGHT_COLUMNS] = slopes[:, None] * np.c_[np.tile([0, 1, 2], (N_SNPS, 1)), means]
    imputed.snps[["id", "a1"]].assign(weight=slopes).to_csv(
        path, sep="\t", index=False, header=False
    )
    run_tool("plink2", *options, "--score", path, "cols=scoresums")
    expected = pd.read_table(f"{output}.sscore")["SCORE1_SUM"] + model.intercept
    assert_allclose(model.predict(study)["log_odds"], expected, atol=1e-4)


@pytest.mark.parametrize("name", FILE_NAMES)
def test_weights_are_averaged_over_probabilities_or_interpolated(imputed, name, monkeypatch):
    monkeypatch.setattr("snpcore.data.dosages._CALLS_PER_BLOCK", 7 * N_SAMPLES)
    indices = np.random.default_rng(0).permutation(N_SNPS)[:30]
    model, probabilities = (
        create_model(imputed.snps.iloc[indices]),
        imputed.probabilities[:, indices],
    )
    if name in ("s.pgen", "ds.vcf.gz"):
        probabilities = np.maximum(1 - np.abs(imputed.dosages[:, indices, None] - np.arange(3)), 0)
    expected = model.intercept + np.nansum(
        probabilities * model.experts[0].weights[:, :3], axis=(1, 2)
    )
    table = model.predict(imputed.directory / name)
    assert_allclose(table["log_odds"], expected, atol=5e-4)
    assert_array_equal(table["snps_used"], np.isfinite(imputed.dosages[:, indices]).sum(axis=1))
    assert model.predict(imputed.read(name).subset([7]))["log_odds"].item() == table["log_odds"][7]
    ax = snpcore.plot.contributions(model, imputed.read(name), 7, ax=Figure().add_subplot())
    assert_allclose(
        sum(x.get_width() for x in ax.patches), expected[7] - model.intercept, atol=5e-4
    )


def test_imputed_snp_keeps_its_r2_of_the_chi_square(tmp_path):
    rng, status = np.random.default_rng(0), np.arange(2000) % 2
    calls = rng.binomial(2, 0.25 + 0.1 * status[:, None], (2000, 150))
    probabilities = impute_calls(rng, calls, 0.3)
    table = snpcore.scan(
        snpcore.read(write_bgen(tmp_path / "s.bgen", probabilities, status)), structure="none"
    )
    true_chi2 = snpcore.scan(snpcore.Study.from_arrays(calls, status), structure="none")[
        "chi2_trend"
    ]
    assert table["info"].mean() == pytest.approx(0.8, abs=0.02)
    assert table["chi2_trend"].mean() / true_chi2.mean() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("adjustment", [None, "covariates", "strata"])
def test_certain_dosages_give_exactly_the_tests_of_their_calls(imputed, adjustment):
    study, options = imputed.read("s.bgen").subset(snps=range(-10, 0)), {}
    if adjustment:
        options[adjustment] = (
            imputed.covariates if adjustment == "covariates" else np.arange(N_SAMPLES) % 3
        )
    expected = snpcore.scan(
        snpcore.Study.from_arrays(study.to_numpy(), study.status, snps=study.snps), **options
    )
    pd.testing.assert_frame_equal(snpcore.scan(study, **options).drop(columns="info"), expected)


def test_matched_pairs_get_the_conditional_variance(imputed):
    cases, controls = (np.flatnonzero(imputed.status == x)[:150] for x in (1, 0))
    is_complete = np.isfinite(imputed.dosages[:, 50])
    pairs = np.c_[cases, controls][is_complete[cases] & is_complete[controls]]
    study = imputed.read("s.bgen").subset(pairs.ravel(), [50])
    differences = imputed.dosages[pairs, 50] @ [1, -1]
    chi2 = snpcore.scan(study, strata=np.arange(pairs.size) // 2)["chi2_trend"].item()
    assert chi2 == pytest.approx(differences.sum() ** 2 / (differences**2).sum(), rel=1e-3)


def test_mixed_model_on_dosages_is_calibrated_and_decodes_calls_lazily(tmp_path, monkeypatch):
    monkeypatch.setattr("snpcore.io.request._MAX_EAGER_CALLS", 0)
    rng = np.random.default_rng(0)
    calls, populations = draw_populations(rng, [200, 200], 2500, 0.1)
    status = (rng.random(400) < expit(2 * populations - 2 + 1.2 * calls[:, 7])).astype(int)
    snps = create_snp_table(2500).assign(chrom=(1 + np.arange(2500) // 250).astype(str))
    probabilities = impute_calls(rng, calls, calls.mean(axis=0).clip(0.1, 1.9) / 2, 4)
    study = snpcore.read(write_bgen(tmp_path / "s.bgen", probabilities, status, snps))
    assert snpcore.scan(study, structure="none").attrs["lambda"] > 3
    assert len(study.subset(snps=[0]).packed.storage[0][0]) == 2 * 100
    table = snpcore.scan(study)
    assert (table.attrs["model"], table["p_trend"].idxmin()) == ("mixed", 7)
    assert table.attrs["lambda"] == pytest.approx(1, abs=0.15)


def test_qc_and_run_drop_only_poorly_imputed_snps(imputed):
    analysis = snpcore.run(imputed.read("s.bgen"), folds=2, inner_folds=3)
    assert analysis.qc.removed_snps["reason"].to_dict() == dict.fromkeys(
        range(10), "imputation quality"
    )
    assert_allclose(
        analysis.qc.snps["maf"],
        0.5 - np.abs(np.nanmean(imputed.dosages, axis=0) - 1) / 2,
        atol=1e-3,
    )
    assert analysis.loci["id"].iloc[0] == "rs50"
    is_well_imputed = analysis.qc.snps["info"] >= 0.8
    assert (
        analysis.null_model.study.snps["id"].tolist()
        == imputed.snps["id"][is_well_imputed].tolist()
    )
    assert snpcore.qc(imputed.read("s.bgen"), info=None).study.n_snps == N_SNPS


def test_declared_quality_is_used_and_survives_conversion(tmp_path, run_cli):
    cells = "GT:DS 0/0:0.1 0/1:1.25 1/1:2 ./.:."
    records = f"1 1 a A G {cells}", f"1 2 b A G {cells}", "1 3 c A G GT 0/0 0/1 1/1 0/1"
    vcf = write_vcf(tmp_path / "s.vcf", *records, info={"a": "AF=0.5;R2=0.2", "b": "DR2=0.9"})
    assert "holds only hard calls" in run_cli("convert", vcf, "--out", tmp_path / "c")
    assert "c.pgen, .pvar, .psam" in run_cli("convert", vcf, "--out", tmp_path / "c.pgen")
    for path in vcf, tmp_path / "c.pgen":
        study = snpcore.read(path, pheno=[0, 1, 1, 0])
        assert_allclose(snpcore.scan(study)["info"], [0.2, 0.9, 1])
        assert_allclose(study.to_dosages()[:, 0], [0.1, 1.25, 2, np.nan], atol=1e-4)
        assert snpcore.qc(study, snp_call_rate=None, sample_call_rate=None).removed_snps[
            "id"
        ].tolist() == ["a"]


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_plink_reads_written_pgen(imputed, run_tool, tmp_path, threshold):
    study = imputed.read("s.bgen", hard_call_threshold=threshold).subset(np.arange(N_SAMPLES)[::-2])
    snpcore.write_pgen(study, tmp_path / "c")
    run_tool(
        "plink2", "--pfile", tmp_path / "c", "--validate", "--export", "Av", "--out", tmp_path / "c"
    )
    actual = 2 - pd.read_table(tmp_path / "c.traw").iloc[:, 6:].to_numpy().T
    assert_allclose(actual, study.to_dosages(), atol=1e-3)
    copy = snpcore.read(tmp_path / "c.pgen")
    assert copy.has_dosages == (threshold is None)
    pd.testing.assert_frame_equal(copy.snps, study.snps)
    pd.testing.assert_frame_equal(copy.samples, study.samples)


def test_files_with_and_without_dosages_form_one_study(imputed, tmp_path):
    fam = [f"0 s{index} 0 0 0 1" for index in range(N_SAMPLES)]
    bed = write_bed(tmp_path / "more", imputed.calls[:, :5], fam=fam)
    study = snpcore.read([bed, imputed.directory / "s.bgen"]).with_status(imputed.status)
    assert_allclose(study.to_dosages(), np.c_[imputed.calls[:, :5], imputed.dosages], atol=1e-4)
    copy = pickle.loads(pickle.dumps(study))
    assert_array_equal(
        snpcore.scan(copy)["chi2_trend"][5:], snpcore.scan(imputed.read("s.bgen"))["chi2_trend"]
    )


def test_changed_file_is_rejected_and_deleted_file_is_still_read(imputed, tmp_path):
    path = write_bgen(tmp_path / "s.bgen", imputed.probabilities[:, :3], imputed.status)
    study = snpcore.read(path)
    with path.open("ab") as file:
        file.write(b"\0")
    with pytest.raises(SnpcoreError, match="has changed"):
        snpcore.scan(study)
    path.unlink()
    assert len(snpcore.scan(study)) == 3
