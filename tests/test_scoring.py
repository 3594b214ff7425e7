"""Scoring another cohort."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import mannwhitneyu

import snpcore
from genotype_files import (
    compute_log_odds,
    create_model,
    create_snp_table,
    draw_calls,
    swap_calls,
    write_bed,
)
from snpcore import SnpcoreError, Study
from snpcore.prediction.scoring import WEIGHT_COLUMNS

CALLS, SNPS = draw_calls(50, 140), create_snp_table(140)
MODEL = create_model(SNPS[:70])
EXPECTED_LOG_ODDS = compute_log_odds(MODEL, CALLS[:, :70])
IS_PALINDROMIC = (SNPS["a1"] + SNPS["a2"]).isin(["AT", "CG"]).to_numpy()


def create_cohort(snps=SNPS, calls=CALLS):
    return Study.from_arrays(calls, snps=snps)


def swap_alternate_snps(snps, calls):
    is_swapped = np.arange(len(snps)) % 2 == 0
    snps = snps.assign(
        a1=snps["a1"].mask(is_swapped, snps["a2"]), a2=snps["a2"].mask(is_swapped, snps["a1"])
    )
    return snps, np.where(is_swapped, swap_calls(calls), calls)


def flip_strand(snps):
    complement = dict(zip("ACGT", "TGCA", strict=True))
    return snps.assign(a1=snps["a1"].map(complement), a2=snps["a2"].map(complement))


def check_scores(study, absent_indices=(), **options):
    """Assert that the log-odds match the model's weights, with 0 at `absent_indices`."""
    masked_snps = MODEL.snps.copy()
    masked_snps.loc[list(absent_indices), WEIGHT_COLUMNS] = 0.0
    model = replace(MODEL, experts=(replace(MODEL.experts[0], snps=masked_snps),))
    actual = MODEL.predict(study, **options)["log_odds"]
    assert_allclose(actual, compute_log_odds(model, CALLS[:, :70]), rtol=0, atol=1e-9)
    return MODEL.match(study)


def test_matching_handles_reordering_allele_swaps_and_chr_prefixes(caplog):
    caplog.set_level("INFO", "snpcore")
    snps, calls = swap_alternate_snps(SNPS.assign(chrom="chr" + SNPS["chrom"]), CALLS)
    order = np.random.default_rng(0).permutation(140)
    matches = check_scores(create_cohort(snps.iloc[order], calls[:, order]))
    assert matches["fate"].tolist() == ["swapped", "same"] * 35
    assert set(matches["matched_by"]) == {"ID and position"}
    assert "70 of 70 SNPs matched (35 with the same alleles, 35 with swapped" in caplog.text


def test_strand_flip_excludes_only_palindromic_snps():
    study = create_cohort(*swap_alternate_snps(flip_strand(SNPS), CALLS))
    match_kinds = check_scores(study, np.flatnonzero(IS_PALINDROMIC[:70]), min_coverage=0.5)["fate"]
    expected = {"flipped": 25, "flipped and swapped": 25, "strand unknown": 20}
    assert match_kinds.value_counts().to_dict() == expected


@pytest.mark.parametrize(
    ("snps", "key", "message"),
    [
        (SNPS.assign(id="x" + SNPS["id"]), "position", "70 matched by position under other IDs"),
        (SNPS.assign(id="."), "position", "70 matched by position"),
        (SNPS.assign(pos=SNPS["pos"] + 7), "ID", "another genome build"),
        # The shift moves each SNP to the position of another SNP with the same alleles.
        (SNPS.assign(pos=SNPS["pos"] + 70), "ID", "another genome build"),
    ],
)
def test_matching_falls_back_to_position_or_id(snps, key, message, caplog):
    assert set(check_scores(create_cohort(snps))["matched_by"]) == {key}
    assert message in caplog.text


def test_chromosome_x_matches_23():
    model = create_model(SNPS[:3].assign(chrom="23", id="."))
    assert model.match(create_cohort(SNPS.assign(chrom="chrX")))["used"].all()


@pytest.mark.parametrize("extension", ["bed", "ped", "vcf"])
def test_single_sample_score_equals_batch_score(tmp_path, run_tool, extension):
    batch_scores = MODEL.predict(write_bed(tmp_path / "all", CALLS, SNPS))
    for index in range(4):
        (tmp_path / "keep").write_text(f"f{index} s{index}\n")
        options = "--keep", tmp_path / "keep", "--recode", "--out", tmp_path / "one"
        run_tool("plink1.9", "--bfile", tmp_path / "all", *options)
        # Converted from .ped, a homozygous SNP has one known allele and a missing call has none.
        options = "--make-bed", "--recode", "vcf-iid", "--out", tmp_path / "one"
        run_tool("plink1.9", "--file", tmp_path / "one", *options)
        study = snpcore.read(tmp_path / f"one.{extension}")
        assert (study.snps["a1"] == "0").sum() > 40
        single_scores = MODEL.predict(study)
        assert abs(single_scores["probability"][0] - batch_scores["probability"][index]) < 1e-9
        assert single_scores["snps_used"][0] == batch_scores["snps_used"][index]


def test_absent_snps_and_allele_mismatches_contribute_zero():
    snps = SNPS.assign(a1=SNPS["a1"].mask(SNPS.index == 7, "AT"))
    matches = check_scores(create_cohort(snps[3:], CALLS[:, 3:]), [0, 1, 2, 7])
    assert matches["fate"][~matches["used"]].tolist() == ["absent"] * 3 + ["alleles differ"]


def test_absent_snp_does_not_get_missing_call_weight():
    model = create_model(SNPS[:70])
    model.snps["weight_missing"] = 1.0
    complete_calls = np.maximum(CALLS, 0)
    uncalled_scores = model.predict(
        create_cohort(SNPS, np.where(SNPS.index == 0, -1, complete_calls))
    )
    absent_scores = model.predict(create_cohort(SNPS[1:], complete_calls[:, 1:]))
    assert_allclose(uncalled_scores["log_odds"] - absent_scores["log_odds"], 1)


def test_coverage_below_three_quarters_of_variance_is_rejected(run_cli, tmp_path):
    variances = np.sort(MODEL.experts[0].variances)[::-1]
    n_tolerated = np.count_nonzero(variances.cumsum() <= variances.sum() / 4)
    variance_order = np.argsort(-MODEL.experts[0].variances)
    check_scores(
        create_cohort().subset(snps=variance_order[n_tolerated:]), variance_order[:n_tolerated]
    )
    retained_indices = variance_order[n_tolerated + 1 :]
    bed = write_bed(tmp_path / "c", CALLS[:, retained_indices], SNPS.iloc[retained_indices])
    output_path = tmp_path / "risk.tsv"
    MODEL.save(tmp_path / "m.json")
    arguments = tmp_path / "m.json", bed, "--out", output_path, "--matches", tmp_path / "fates.tsv"
    output = run_cli("predict", *arguments, should_fail=True)
    assert (
        f"{n_tolerated + 1} of 70 SNPs are absent or unusable; "
        f"the largest contributors are 'rs{variance_order[0]}'" in output
    )
    assert not output_path.exists()
    assert (pd.read_table(tmp_path / "fates.tsv")["fate"] == "absent").sum() == n_tolerated + 1


def test_sample_with_low_call_rate_gets_no_predicted_status():
    calls = CALLS.copy()
    calls[0, 5:] = -1
    actual = MODEL.predict(create_cohort(SNPS, calls))
    assert_array_equal(actual["snps_used"], (calls[:, :70] >= 0).sum(axis=1))
    assert actual["call"].isna().tolist() == [True] + [False] * 49


def test_prevalence_rescales_probability_but_not_predicted_status():
    unadjusted_scores = MODEL.predict(create_cohort())
    adjusted_scores = MODEL.predict(create_cohort(), prevalence=0.02)
    likelihood_ratio = np.exp(EXPECTED_LOG_ODDS) / (0.4 / 0.6)
    assert_allclose(
        adjusted_scores["probability"], 0.02 * likelihood_ratio / (0.02 * likelihood_ratio + 0.98)
    )
    assert adjusted_scores["call"].equals(unadjusted_scores["call"])
    for prevalence in 0, 1, 5, "2%":
        with pytest.raises(SnpcoreError, match="prevalence"):
            MODEL.predict(create_cohort(), prevalence=prevalence)


def test_scores_are_equal_across_cpu_levels_and_thread_counts(cpu_level):
    calls, snps = draw_calls(4099, 301), create_snp_table(301)
    model, study = create_model(snps), create_cohort(snps, calls)
    serial_scores, parallel_scores = (model.predict(study, threads=threads) for threads in (1, 5))
    assert_allclose(serial_scores["log_odds"], compute_log_odds(model, calls), rtol=0, atol=1e-12)
    assert_array_equal(serial_scores["snps_used"], (calls >= 0).sum(axis=1))
    assert serial_scores.equals(parallel_scores)
    single_scores = model.predict(create_cohort(snps, calls[-1:]))
    assert single_scores["log_odds"][0] == serial_scores["log_odds"].iloc[-1]


def test_commands_decode_only_model_snps(run_cli, tmp_path):
    status = (
        EXPECTED_LOG_ODDS + np.random.default_rng(0).logistic(size=50) > EXPECTED_LOG_ODDS.mean()
    ).astype(int)
    frame = pd.DataFrame(CALLS, columns=SNPS["id"]).assign(rs100="unreadable", status=status)
    frame.rename_axis("IID").to_csv(tmp_path / "c.csv")
    create_model(SNPS[:70].assign(a1="A", a2="B")).save(tmp_path / "m.json")
    arguments = tmp_path / "m.json", tmp_path / "c.csv", "--out", tmp_path / "risk.tsv"
    run_cli("predict", *arguments)
    assert_allclose(pd.read_table(arguments[-1])["log_odds"], EXPECTED_LOG_ODDS, atol=1e-12)
    u_statistic = mannwhitneyu(
        EXPECTED_LOG_ODDS[status == 1], EXPECTED_LOG_ODDS[status == 0]
    ).statistic
    auc = u_statistic / status.sum() / (50 - status.sum())
    assert f"{auc:.3f}" in run_cli("evaluate", *arguments)


def test_model_without_snps_gives_base_rate(run_cli, tmp_path):
    create_model(SNPS[:0]).save(tmp_path / "m.json")
    pd.DataFrame(CALLS, columns=SNPS["id"]).assign(status=[0, 1] * 25).to_csv(tmp_path / "c.csv")
    run_cli("evaluate", tmp_path / "m.json", tmp_path / "c.csv", "--out", tmp_path / "risk.tsv")
    assert set(pd.read_table(tmp_path / "risk.tsv")["log_odds"]) == {-0.2}
