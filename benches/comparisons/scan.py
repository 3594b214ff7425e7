"""Benchmark the single-SNP scan and its max-T permutations against PLINK 1.9."""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

import snpcore
from timing import THREADS, Benchmark, SpeedRow, run_process, time_call


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    yield compare_scan_command(bench)
    yield compare_max_t(bench)


def compare_scan_command(bench: Benchmark) -> SpeedRow:
    peer_seconds = bench.time_plink("plink1.9", bench.study, "--model")
    output_path = bench.directory / "scan.tsv"
    arguments = "scan", bench.study, "--out", output_path, "--threads", THREADS
    seconds, _ = time_call(lambda: run_process(sys.executable, "-m", "snpcore", *arguments))
    reference = pd.read_table(f"{bench.output_prefix}.model", sep=r"\s+", usecols=["TEST", "CHISQ"])
    expected_chi2 = reference["CHISQ"][reference["TEST"] == "TREND"]
    np.testing.assert_allclose(
        pd.read_table(output_path)["chi2_trend"], expected_chi2, rtol=6e-4, atol=1e-9
    )
    return SpeedRow("`snpcore scan`, whole process", seconds, "`plink1.9 --model`", peer_seconds, 2)


def compare_max_t(bench: Benchmark) -> SpeedRow:
    """`--assoc` is an allelic test, so verify against PLINK's trend test on 1,000 SNPs."""
    peer_seconds = bench.time_plink("plink1.9", bench.study, "--assoc", "mperm=1000")
    seconds, _ = time_call(
        lambda: snpcore.scan(snpcore.read(bench.study), permutations=1000, threads=THREADS)
    )
    trend_options = "--model", "trend-only", "mperm=10000", "--seed", 1
    bench.time_plink("plink1.9", bench.study, *trend_options, "--snps", "snp0-snp999")
    reference = pd.read_table(f"{bench.output_prefix}.model.trend.mperm", sep=r"\s+")["EMP2"]
    subset = snpcore.read(bench.study).subset(snps=np.arange(1000))
    p_values = snpcore.scan(subset, permutations=10_000)["p_max_t"].fillna(1)
    assert reference.min() < 0.9
    # Kolmogorov's bound at the 0.1% level.
    np.testing.assert_allclose(p_values, reference.fillna(1), atol=1.95 * np.sqrt(2 / 10_000))
    return SpeedRow(
        "`scan(permutations=1000)`", seconds, "`plink1.9 --assoc mperm=1000`", peer_seconds, 5
    )
