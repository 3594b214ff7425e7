import numpy as np
import pandas as pd
import pytest
from scipy.stats import fisher_exact

import snpcore
from populations import add_missing_calls, create_study, draw_unrelated, swap_calls
from snpcore import SnpcoreError
from snpcore.quality.filters import QcThresholds, screen_snps

STATUS = np.r_[np.zeros(500), np.ones(480), np.full(20, np.nan)]


@pytest.fixture(scope="module")
def defective_calls():
    """Sample 7 has a low call rate and 9 duplicates 8. SNPs 0 to 3 each fail one filter."""
    rng = np.random.default_rng(0)
    genotypes = draw_unrelated(rng, 1000, rng.uniform(0.2, 0.8, 2000))
    genotypes[:, 6] = genotypes[:, 5]
    genotypes[9] = genotypes[8]
    genotypes[8, 100:110] = genotypes[7, 1000:] = genotypes[::10, 0] = genotypes[500:530, 3] = -1
    genotypes[:, 1] = np.arange(1000) < 5
    genotypes[:500, 2] = genotypes[500:980, 4] = 1
    return genotypes


def test_each_filter_reports_its_removal_reason(defective_calls, cpu_level):
    for genotypes in defective_calls, swap_calls(defective_calls):
        result = snpcore.qc(
            create_study(genotypes, STATUS), max_kinship=0.354, ld_r2=0.9, check_duplicates=False
        )
        assert result.removed_samples["reason"].to_dict() == {7: "call rate", 8: "kinship"}
        assert result.removed_snps["reason"].to_dict() == {
            0: "call rate",
            1: "allele frequency",
            2: "Hardy-Weinberg",
            3: "differential missingness",
            6: "LD",
        }
        expected = np.delete(np.delete(genotypes, [7, 8], 0), [0, 1, 2, 3, 6], 1)
        assert np.array_equal(result.study.to_numpy(), expected)
        assert result.summary.query("removed > 0")["removed"].tolist() == [1] * 7
        assert result.relatives.empty


def test_duplicates_that_are_kept_are_reported_as_relatives(defective_calls):
    result = snpcore.qc(create_study(defective_calls, STATUS), check_duplicates=False)
    assert result.study.n_samples == 999
    assert result.relatives["relation"].tolist() == ["duplicate"]
    assert list(result.components) == ["fid", "iid"]
    p_value = fisher_exact([[0, 499], [30, 450]]).pvalue
    assert result.snps["p_missingness"][3] == pytest.approx(p_value, rel=1e-9)


def test_status_filters_can_be_applied_separately(defective_calls):
    study = create_study(defective_calls, STATUS)
    status_blind_study = snpcore.qc(study, hwe=None, missingness=None).study
    reversed_study = snpcore.qc(study.with_status(STATUS[::-1]), hwe=None, missingness=None).study
    assert status_blind_study.snps.equals(reversed_study.snps)
    failures, _ = screen_snps(status_blind_study, QcThresholds(hwe=1e-6, missingness=1e-5), None)
    assert np.flatnonzero(failures).tolist() == [0, 1]


def test_hwe_uses_all_samples_without_status(defective_calls):
    snps = snpcore.qc(create_study(defective_calls)).snps
    assert snps["reason"].dropna().index.tolist() == [0, 1, 2, 4]
    assert snps["p_missingness"].isna().all()


def test_haploid_calls_on_sex_chromosomes_pass_qc():
    rng = np.random.default_rng(1)
    genotypes, sex = draw_unrelated(rng, 600, np.full(4, 0.5)), np.tile([1, 2], 300)
    genotypes[sex == 1, 1:] = 2 * rng.integers(0, 2, (300, 3))
    genotypes[sex == 2, 2] = -1
    snps = pd.DataFrame({"chrom": ["1", "X", "Y", "2"], "id": list("abcd")})
    samples = pd.DataFrame({"iid": np.arange(600).astype(str), "sex": sex})
    result = snpcore.qc(create_study(genotypes, samples=samples, snps=snps))
    assert (result.study.n_samples, result.removed_snps["id"].tolist()) == (600, ["d"])


def test_statistics_and_filters_agree_with_plink(exercise_study, run_tool, tmp_path):
    prefix, output_prefix = tmp_path / "study", tmp_path / "out"
    snpcore.write_plink(exercise_study, prefix)
    controls_path = tmp_path / "controls.txt"
    exercise_study.samples.query("status == 0")[["fid", "iid"]].to_csv(
        controls_path, sep=" ", header=False, index=False
    )
    common_options = "--bfile", prefix, "--allow-no-sex", "--out", output_prefix
    run_tool("plink2", *common_options, "--missing", "--freq")
    run_tool("plink2", *common_options, "--keep", controls_path, "--hardy")
    run_tool("plink1.9", *common_options, "--test-missing")

    def read_report(extension):
        return pd.read_csv(f"{output_prefix}.{extension}", sep=r"\s+")

    result = snpcore.qc(exercise_study)
    snps, frequency = result.snps.set_index("id"), read_report("afreq")["ALT_FREQS"]
    np.testing.assert_allclose(
        1 - result.samples["call_rate"], read_report("smiss")["F_MISS"], rtol=1e-5
    )
    np.testing.assert_allclose(1 - snps["call_rate"], read_report("vmiss")["F_MISS"], rtol=1e-5)
    np.testing.assert_allclose(snps["maf"], np.minimum(frequency, 1 - frequency), atol=1e-6)
    np.testing.assert_allclose(snps["p_hwe"], read_report("hardy")["P"], rtol=1e-5)
    missingness_report = read_report("missing")
    np.testing.assert_allclose(
        snps["p_missingness"][missingness_report["SNP"]], missingness_report["P"], rtol=1e-3
    )

    # Samples are judged on the SNPs that pass, and then all SNPs on the remaining samples.
    run_tool("plink1.9", *common_options, "--geno", 0.015, "--write-snplist")
    sample_filter = "--extract", f"{output_prefix}.snplist", "--mind", 0.0108
    run_tool("plink1.9", *common_options, *sample_filter, "--make-just-fam")
    filters = "--remove", f"{output_prefix}.irem", "--geno", 0.015, "--maf", 0.05, "--hwe", 1e-4
    run_tool("plink1.9", *common_options, *filters, "--make-bed")
    actual = snpcore.qc(
        exercise_study,
        sample_call_rate=0.9892,
        snp_call_rate=0.985,
        maf=0.05,
        hwe=1e-4,
        missingness=None,
    )
    expected = snpcore.read(f"{output_prefix}.bed")
    assert (actual.summary["removed"] > 0).sum() == 4
    assert actual.study.samples["iid"].equals(expected.samples["iid"])
    # PLINK also removes the SNPs whose frequencies differ between the study's two ancestries.
    is_kept, is_expected = actual.snps["reason"].isna(), actual.snps["id"].isin(expected.snps["id"])
    assert (is_kept & (actual.snps["p_hwe"] >= 1e-4)).equals(is_expected)
    assert is_kept.sum() > is_expected.sum() + 1000


def test_pruning_removes_exactly_snps_in_ld_with_retained_snp():
    rng = np.random.default_rng(2)
    source = snpcore.simulate(200, 200, 400, ld=0.9)
    genotypes = add_missing_calls(rng, source.to_numpy(), 0.05)
    snps = source.snps.assign(chrom=np.repeat(["1", "2"], 200), pos=np.arange(400) + 1)
    study = create_study(genotypes, snps=snps)
    is_retained = snps["id"].isin(snpcore.ld_prune(study, 0.3, window=10).snps["id"]).to_numpy()
    r2 = pd.DataFrame(genotypes).replace(-1, np.nan).corr().to_numpy() ** 2
    rows, columns = np.indices(r2.shape)
    is_in_ld = (
        (r2 >= 0.3)
        & (rows != columns)
        & (abs(rows - columns) < 10)
        & (rows // 200 == columns // 200)
    )
    assert 20 < is_retained.sum() < 300
    assert np.array_equal(is_in_ld[:, is_retained].any(1), ~is_retained)
    shuffled_study = create_study(swap_calls(genotypes), snps=snps).subset(
        snps=rng.permutation(400)
    )
    retained_ids = snpcore.ld_prune(shuffled_study, 0.3, window=10).snps["id"]
    assert set(retained_ids) == set(snps["id"][is_retained])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"maf": 5}, "maf: expected a number from 0 to 0.5"),
        ({"sample_call_rate": 95}, "sample_call_rate: expected"),
        ({"sample_call_rate": 1, "snp_call_rate": None}, "found at most"),
        ({"sample_call_rate": None, "maf": 0.5, "hwe": 1}, "failing on allele frequency"),
    ],
)
def test_invalid_thresholds_are_rejected(defective_calls, options, message):
    genotypes = np.c_[defective_calls, np.full(1000, -1)]
    with pytest.raises(SnpcoreError, match=message):
        snpcore.qc(create_study(genotypes[:, [1, 2, -1]], STATUS), **options)


def test_qc_command_writes_filtered_study_and_tables(defective_calls, run_cli, tmp_path):
    input_path = snpcore.write_plink(create_study(defective_calls, STATUS), tmp_path / "raw")
    output_prefix = tmp_path / "clean"
    output = run_cli("qc", input_path, "--out", output_prefix, "--components", 2)
    assert "Kept 998 of 1,000 samples and 1,996 of 2,000 SNPs" in output
    assert np.array_equal(
        snpcore.read(output_prefix).to_numpy(), np.delete(defective_calls, [7, 8], 0)[:, 4:]
    )
    assert pd.read_table(f"{output_prefix}.snps.tsv")["reason"].count() == 4
    assert len(pd.read_table(f"{output_prefix}.duplicates.tsv")) == 1
    assert "Excess heterozygosity" in (tmp_path / "clean.samples.svg").read_text()
    assert pd.read_table(f"{output_prefix}.components.tsv").shape == (998, 4)
    assert "overwrite" in run_cli("qc", input_path, "--out", tmp_path / "raw", should_fail=True)
