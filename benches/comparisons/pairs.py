"""Benchmark the pair scan and ProbSNP against PLINK 1.9."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import snpcore
from timing import THREADS, Benchmark, SpeedRow, time_call

N_SNPS = 20_000


def compare_speed(bench: Benchmark) -> Iterator[SpeedRow]:
    yield compare_pairs(bench, "no missing calls", bench.make_study("pairs", N_SNPS, 0), 30)
    yield compare_pairs(bench, "1% missing", bench.make_study("pairs_missing", N_SNPS, 0.01), 20)
    yield compare_pairs(bench, "300 samples", bench.make_study("pairs_few", N_SNPS, 0, 300), 10)
    yield compare_pairs(
        bench, "20,000 samples", bench.make_study("pairs_many", 6000, 0, 20_000), 10
    )
    yield compare_single_locus(bench)


def compare_pairs(bench: Benchmark, label: str, prefix: Path, target_ratio: float) -> SpeedRow:
    """PLINK lists pairs with p < 5e-6: about 1,000 for 20,000 SNPs, as many as snpcore keeps."""
    peer_seconds = bench.time_plink("plink1.9", prefix, "--fast-epistasis", "boost")
    seconds, table = time_call(lambda: snpcore.scan_pairs(snpcore.read(prefix), threads=THREADS))
    reference = pd.read_csv(f"{bench.output_prefix}.epi.cc", sep=r"\s+")
    merged_pairs = reference.merge(table, "left", left_on=["SNP1", "SNP2"], right_on=["id1", "id2"])
    significant_pairs = merged_pairs[merged_pairs["P"] < 0.9 * table["p_value"].max()]
    assert len(significant_pairs) > 30
    np.testing.assert_allclose(significant_pairs["chi2"], significant_pairs["STAT"], atol=0.05)
    peer = "`plink1.9 --fast-epistasis boost`"
    return SpeedRow(f"`scan_pairs`, {label}", seconds, peer, peer_seconds, target_ratio)


def compare_single_locus(bench: Benchmark) -> SpeedRow:
    """Verify the probability from PLINK's allele frequencies by class, which have four digits."""
    peer_seconds = bench.time_plink("plink1.9", bench.study, "--assoc")
    seconds, result = time_call(
        lambda: snpcore.probsnp(snpcore.read(bench.study), k=0, subsamples=0, threads=THREADS)
    )
    reference = pd.read_csv(f"{bench.output_prefix}.assoc", sep=r"\s+")
    n_controls, n_cases = result.study.counts()[:, :3].sum(axis=1).T
    control_fraction = n_controls / (n_controls + n_cases)
    maf = control_fraction * reference["F_U"] + (1 - control_fraction) * reference["F_A"]
    mean, observed_mean = (1 - maf) * control_fraction, (1 - reference["F_U"]) * control_fraction
    expected = np.exp(
        -((observed_mean - mean) ** 2) * (n_controls + n_cases) / (2 * mean * (1 - mean))
    )
    np.testing.assert_allclose(result.snps["probability"], expected, atol=3e-3)
    return SpeedRow("`probsnp`, single-locus pass", seconds, "`plink1.9 --assoc`", peer_seconds, 4)
