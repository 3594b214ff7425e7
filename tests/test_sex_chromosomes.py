"""X is tested with sex as a covariate, and no option turns sex into a genetic signal."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import snpcore
from genotype_files import create_snp_table, write_vcf
from planted_faults import create_sexed_study, make_haploid
from populations import draw_populations, draw_unrelated
from snpcore import SnpcoreError

N_SAMPLES = 800
CHROMOSOMES = np.repeat(["1", "2", "X", "Y"], [200, 200, 300, 20])
SNPS = create_snp_table(720).assign(
    chrom=CHROMOSOMES, pos=10**6 * np.arange(1, 721), a1="A", a2="G"
)
SEX = 1 + np.arange(N_SAMPLES) % 2


def make_sex_linked(rng, calls):
    is_linked = np.isin(CHROMOSOMES, ["X", "Y"])
    calls[np.ix_(SEX == 1, is_linked)] = make_haploid(rng, calls[np.ix_(SEX == 1, is_linked)], 0)
    calls[np.ix_(SEX == 2, CHROMOSOMES == "Y")] = -1
    return calls


@pytest.fixture(scope="module")
def calls():
    rng = np.random.default_rng(0)
    calls = make_sex_linked(rng, draw_unrelated(rng, N_SAMPLES, rng.uniform(0.1, 0.9, 720)))
    # A probe that also binds Y gives the sexes different frequencies.
    calls[SEX == 1, 410] = 2 * (rng.random(N_SAMPLES // 2) < 0.95)
    calls[SEX == 2, 410] = rng.binomial(2, 0.2, N_SAMPLES // 2)
    return calls


def draw_status(calls, effect=0):
    """Return a status that depends on sex, and by `effect` on SNP 500."""
    log_odds = np.where(SEX == 1, 1.5, -1.5) + effect * (calls[:, 500] - calls[:, 500].mean())
    return (np.random.default_rng(1).random(N_SAMPLES) < expit(log_odds)).astype(int)


def read_study(directory, calls, status, sex=SEX, **options):
    study = create_sexed_study(calls, SNPS, sex, status)
    return snpcore.read(snpcore.write_plink(study, directory / "s", overwrite=True), **options)


@pytest.mark.parametrize("has_covariate", [False, True])
def test_x_agrees_with_plink_and_leaves_autosomes_unchanged(
    calls, tmp_path, run_tool, has_covariate
):
    study, options = read_study(tmp_path, calls, draw_status(calls, 0.6)), {}
    plink_options = ["allow-no-covars"]
    if has_covariate:
        options["covariates"] = path = tmp_path / "covariates.tsv"
        ids = study.samples[["fid", "iid"]].rename(columns=str.upper)
        snpcore.write_table(ids.assign(age=np.random.default_rng(0).normal(size=N_SAMPLES)), path)
        plink_options = ["--covar", path]
    glm = "--glm", "hide-covar", "omit-ref", *plink_options
    run_tool("plink2", "--bfile", tmp_path / "s", "--chr", "X", *glm, "--out", tmp_path / "p")
    table = snpcore.scan(study, **options)
    x_table = table[400:].reset_index()
    assert table["chrom"].tolist() == CHROMOSOMES[:700].tolist()
    assert table["p_trend"].idxmin() == 500
    z_scores = np.sign(x_table["log_odds_ratio"]) * np.sqrt(x_table["chi2_trend"])
    assert z_scores.corr(pd.read_table(tmp_path / "p.PHENO1.glm.logistic.hybrid")["Z_STAT"]) > 0.999
    pd.testing.assert_frame_equal(
        table[:400], snpcore.scan(study.subset(snps=range(400)), **options)
    )


@pytest.mark.parametrize("sex_chromosomes", [False, True])
@pytest.mark.parametrize(
    "recorded_sex", [SEX, 0 * SEX, 0 * SEX + 1], ids=["right", "absent", "wrong"]
)
def test_status_that_depends_on_sex_gives_no_locus_and_no_gain(
    calls, tmp_path, recorded_sex, sex_chromosomes
):
    study = read_study(
        tmp_path, calls, draw_status(calls), recorded_sex, sex_chromosomes=sex_chromosomes
    )
    analysis = snpcore.run(study, folds=3, inner_folds=3, hwe=None)
    assert analysis.verdict.signal == "none"
    assert not analysis.loci["significant"].any()
    assert analysis.scan["chrom"].eq("X").sum() == 300
    assert analysis.scan[["p_trend", "p_genotypic"]].min().min() > 1e-5
    assert analysis.probsnp.models.empty
    assert analysis.validation.gain < 0.02


def test_no_method_finds_sex_on_sex_chromosomes(calls, tmp_path):
    study = read_study(tmp_path, calls, draw_status(calls), sex_chromosomes=True)
    assert snpcore.snp2bin(study, missing="state").table["chi2"].max() < 25
    assert snpcore.scan(study, structure="none", permutations=200)["p_max_t"].min() > 0.02
    assert not snpcore.scan_pairs(study, structure="none")["p_adjusted"].lt(0.01).any()
    assert set(snpcore.probsnp(study, method="published").snps["chrom"]) == {"1", "2"}
    for method in "published", "bayes":
        assert snpcore.validate(study, method, folds=3).gain_interval[0] <= 0


def test_probsnp_and_learners_find_a_true_locus_on_x(calls, tmp_path):
    status = draw_status(calls, 1)
    study = read_study(tmp_path, calls, status)
    result = snpcore.probsnp(study)
    assert result.models["id1"].tolist() == ["rs500"]
    assert result.selected["stability_90"][0] == 1
    assert "X" not in set(snpcore.fit(study).snps["chrom"])
    study = read_study(tmp_path, calls, status, sex_chromosomes=True)
    model = snpcore.fit(study, covariates=pd.DataFrame({"male": 2.0 - SEX}))
    assert model.heaviest(1)["id"].item() == "rs500"
    assert model.covariates[0].coefficient == pytest.approx(3, abs=0.7)
    assert snpcore.scan(snpcore.read(tmp_path / "s", region="X"))["p_trend"].idxmin() == 100


def test_x_is_calibrated_under_ancestry_and_sex(tmp_path):
    rng = np.random.default_rng(0)
    calls, populations = draw_populations(rng, [400, 400], 720, 0.1)
    status = rng.random(N_SAMPLES) < expit(2 * populations + 2 * SEX - 4)
    study = read_study(tmp_path, make_sex_linked(rng, calls), status)
    assert snpcore.scan(study, structure="none")["chi2_trend"][400:].mean() > 4
    table = snpcore.scan(study)
    assert table.attrs["model"] == "mixed"
    assert table["chi2_trend"][400:].mean() == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("sex_chromosomes", [False, True])
def test_x_is_excluded_if_sex_is_unknown_or_is_the_status(calls, tmp_path, caplog, sex_chromosomes):
    study = read_study(tmp_path, calls, SEX - 1, sex_chromosomes=sex_chromosomes)
    assert len(snpcore.scan(study)) == 400
    assert "separated" in caplog.text
    study = read_study(
        tmp_path, calls, draw_status(calls), 0 * SEX, sex_chromosomes=sex_chromosomes
    )
    assert len(snpcore.scan(study.subset(snps=range(405)))) == 400
    assert "sex= (--sex) gives it" in caplog.text
    with pytest.raises(SnpcoreError, match="cannot be adjusted for sex"):
        snpcore.scan(study.subset(snps=range(400, 405)))


def test_samples_of_unknown_sex_are_left_out_of_x_alone(calls, tmp_path):
    study = read_study(tmp_path, calls, draw_status(calls), SEX * (np.arange(N_SAMPLES) >= 100))
    assert_array_equal(snpcore.scan(study.subset(snps=[0, 400]))["called"], [800, 700])


def test_hardy_weinberg_of_x_uses_females(calls, tmp_path):
    calls = calls.copy()
    calls[SEX == 2, 420] = 1
    result = snpcore.qc(read_study(tmp_path, calls, None, 0 * SEX))
    assert result.removed_snps["reason"].to_dict() == {420: "Hardy-Weinberg"}
    females = snpcore.Study.from_arrays(calls[SEX == 2, 400:700])
    assert_allclose(result.snps["p_hwe"][400:700], snpcore.qc(females).snps["p_hwe"])


def test_sex_is_read_from_a_table(tmp_path):
    vcf, path = write_vcf(tmp_path / "s.vcf", "1 1 a A G GT 0/0 0/1 1/1 0/0"), tmp_path / "sex.csv"
    path.write_text("IID,age,Sex\ns2,50,F\ns0,61,male\ns1,47,NA\n")
    assert snpcore.read(vcf, sex=path).samples["sex"].tolist() == [1, 0, 2, 0]
    assert snpcore.read(vcf, sex=[2, 1, 0, 1.0]).sex.tolist() == [2, 1, 0, 1]
    with pytest.raises(SnpcoreError, match="expected 1, M or male"):
        snpcore.read(vcf, sex=[0, 1, 1, 0])
